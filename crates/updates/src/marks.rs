//! Sets and removes the marks on a Node, and reads which are Holdkeeper's.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{Mark, Progress};
use serde::Deserialize;
use serde_json::json;

use crate::step::NodePatch;

pub fn set(mark: Mark, mut edit: NodePatch) -> NodePatch {
    edit.entries_for(mark)
        .insert(mark.key(), Some(Mark::VALUE.into()));
    edit
}

/// Removes those of `marks` that still have our value.
pub fn remove(
    node: &Node,
    marks: impl IntoIterator<Item = Mark>,
    mut edit: NodePatch,
) -> NodePatch {
    for mark in marks {
        if mark.value_on(node) == Some(Mark::VALUE) {
            edit.entries_for(mark).insert(mark.key(), None);
        }
    }
    edit
}

/// The marks that `progress` lists, even if it was copied from another Node along with them.
pub fn in_progress(node: &Node) -> Vec<Mark> {
    #[derive(Deserialize)]
    struct Listed {
        marks: Vec<Mark>,
    }
    let json = node.meta.annotations.get(Progress::ANNOTATION);
    let listed = json.and_then(|json| serde_json::from_str::<Listed>(json).ok());
    listed.map(|listed| listed.marks).unwrap_or_default()
}

/// Changes a patch that ends an update, so that it leaves `marks` in place for a soak.
pub fn keep_for_soak(marks: &[Mark], mut edit: NodePatch) -> NodePatch {
    if marks.is_empty() {
        return edit;
    }
    for mark in marks {
        edit.entries_for(*mark).remove(mark.key());
    }
    edit.set(Mark::KEPT_FOR_SOAK, json!(marks).to_string())
}

/// The marks that were left in place for a soak. `None` also if the list is from a later release.
pub fn kept_for_soak(node: &Node) -> Option<Vec<Mark>> {
    serde_json::from_str(node.meta.annotations.get(Mark::KEPT_FOR_SOAK)?).ok()
}

//! The cordons and marks of node updates.

use holdkeeper_api::View;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{BadProgress, Mark, Phase, Progress, handshake};
use serde_json::{Value, json};

use super::finding::{Fallback, Finding, patch_command};

pub fn update(node: &Node) -> Option<Finding> {
    let progress = match Progress::of(node) {
        Ok(progress) => progress.filter(|it| it.phase != Phase::Waiting),
        Err(BadProgress::Inherited) => None,
        Err(BadProgress::Unknown) => return Some(unknown(node, Progress::ANNOTATION)),
    };
    let soak_marks = node.meta.annotations.get(Mark::KEPT_FOR_SOAK);
    let Ok(soak_marks) = soak_marks.map(serde_json::from_str::<Vec<_>>).transpose() else {
        return Some(unknown(node, Mark::KEPT_FOR_SOAK));
    };
    let (problem, cure, advice) = match (&progress, &soak_marks) {
        (Some(progress), _) => (
            format!(
                "its update is {}{}",
                progress.phase.name(),
                if progress.cordoned {
                    ", and its cordon would stay"
                } else {
                    ""
                }
            ),
            "Set suspend on its group, and let the update finish.",
            "Once no update or reboot is under way on the node, undo what Holdkeeper has set:",
        ),
        (None, Some(_)) => (
            "it soaks as a canary, and its marks for autoscalers would stay".to_owned(),
            "Let the soak end, or remove canary from its group.",
            "Remove the marks:",
        ),
        (None, None) => return None,
    };
    let patch = undo(node, progress.as_ref(), &soak_marks.unwrap_or_default());
    Some(Finding {
        object: node.object_ref(),
        problem,
        cure: cure.to_owned(),
        fallback: Fallback::command(advice, patch_command(node, patch)),
    })
}

/// The patch that removes what Holdkeeper has set on the node, and nothing that someone else has.
fn undo(node: &Node, progress: Option<&Progress>, soak_marks: &[Mark]) -> Value {
    let annotations = &node.meta.annotations;
    let mut patch = json!({});
    // The grant goes with the cordon, or its requester could reboot a node that has pods again.
    for key in [
        Progress::ANNOTATION,
        Mark::KEPT_FOR_SOAK,
        handshake::GRANTED,
    ] {
        if annotations.contains(key) {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
    }
    let marks = progress.iter().flat_map(|it| &it.marks).chain(soak_marks);
    for mark in marks.filter(|mark| mark.value_on(node) == Some(Mark::VALUE)) {
        let field = if mark.is_label() {
            "labels"
        } else {
            "annotations"
        };
        patch["metadata"][field][mark.key()] = Value::Null;
    }
    if progress.is_some_and(|it| it.cordoned) && !annotations.contains(handshake::KEEP_CORDONED) {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    patch
}

fn unknown(node: &Node, annotation: &str) -> Finding {
    Finding {
        object: node.object_ref(),
        problem: format!("its annotation {annotation} is damaged, or from a later release"),
        cure: "Run this check with the release that wrote it.".to_owned(),
        fallback: Fallback::Same,
    }
}

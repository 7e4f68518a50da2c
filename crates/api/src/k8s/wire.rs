//! The top level of an object's JSON, from which a view is built.

use serde::Deserialize;

use crate::Meta;

/// `Spec` and `Status` name only the fields that the view reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wire<Spec, Status> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

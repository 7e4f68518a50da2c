//! The generic type behind Holdkeeper's resources.

use std::fmt::Debug;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Column, Index, Kind, Meta, Status, View};

/// The spec of one of our resources. Its doc comment describes the resource in `kubectl explain`.
pub trait Spec:
    DeserializeOwned + JsonSchema + Clone + PartialEq + Debug + Send + Sync + 'static
{
    /// The resource's kind.
    const KIND: Kind;
    /// Its short name in kubectl, starting with `hk`.
    const SHORT_NAME: &'static str;
    /// What `kubectl get` shows before the Ready, Reason and Age that all share.
    const COLUMNS: &'static [Column];
    /// The indexes that the cache keeps.
    const INDEXES: &'static [Index<Resource<Self>>] = &[];

    /// The status fields that only this resource has. Each must be optional or have a default.
    type Details: Serialize
        + DeserializeOwned
        + JsonSchema
        + Default
        + Clone
        + PartialEq
        + Debug
        + Send
        + Sync;
}

/// One of Holdkeeper's resources.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(bound = "")]
pub struct Resource<S: Spec> {
    /// The metadata.
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// What its author asks for.
    pub spec: S,
    /// What Holdkeeper last recorded.
    #[serde(default)]
    pub status: Status<S::Details>,
}

impl<S: Spec> View for Resource<S> {
    const KIND: Kind = S::KIND;
    const INDEXES: &'static [Index<Self>] = S::INDEXES;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

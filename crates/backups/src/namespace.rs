//! Namespaces.

use holdkeeper_api::{Kind, Meta, View};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Namespace {
    metadata: Meta,
}

impl View for Namespace {
    const KIND: Kind = Kind::cluster("", &["v1"], "Namespace", "namespaces");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

//! The NetworkFences that Holdkeeper creates, in the form that the installed csi-addons takes.

use std::collections::BTreeMap;

use holdkeeper_api::fencing::{Block, Direction, NetworkFence, NetworkFenceClass, Route};
use holdkeeper_api::{Key, Meta, Text, View};
use holdkeeper_runtime::{Client, Error, Write};
use serde_json::{Value, json};

use crate::lister::Lister;

/// The annotation with a digest of the sidecars and of any blocklist mismatch. An unconfirmed
/// NetworkFence is created again, once, each time that the digest changes.
pub const ATTEMPT: &str = "holdkeeper.dev/attempt";

/// A NetworkFence to create.
#[derive(Clone, Debug, PartialEq)]
pub struct NewNetworkFence {
    pub name: Text,
    pub node: Text,
    pub block: Block,
    pub direction: Direction,
    /// The value of [`ATTEMPT`].
    pub attempt: Text,
}

impl NewNetworkFence {
    pub fn class(&self) -> Option<&Text> {
        match &self.block.via {
            Route::NetworkFence { class, .. } => class.as_ref(),
            Route::Ceph { .. } => None,
        }
    }

    /// Creates the NetworkFence, and returns whether it names a class rather than `spec.driver`.
    /// `options`, such as [`Write::dry_run`], is applied to each write.
    pub async fn create(
        &self,
        client: &Client,
        lister: &impl Lister,
        options: fn(Write) -> Write,
    ) -> Result<bool, Error> {
        let key = Key::cluster(self.name.clone());
        let send = |body| client.write(options(Write::create(NetworkFence::KIND, &key, body)));
        match (send(self.manifest()).await, self.class()) {
            // csi-addons 0.11 and 0.12 have classes, but their NetworkFence cannot name one.
            (Err(error), Some(class)) if requires_driver(&error) => {
                let class = lister.get::<NetworkFenceClass>(&Key::cluster(class.clone()))?;
                let manifest = self.manifest_with(self.driver_spec(class.as_deref()));
                send(manifest).await.map(|_| false)
            }
            (reply, class) => reply.map(|_| class.is_some()),
        }
    }

    pub fn manifest(&self) -> Value {
        self.manifest_with(match self.class() {
            Some(class) => json!({"networkFenceClassName": class}),
            None => self.driver_spec(None),
        })
    }

    fn driver_spec(&self, class: Option<&NetworkFenceClass>) -> Value {
        let storage = &self.block.storage;
        let secret = class.and_then(NetworkFenceClass::secret);
        let parameters: BTreeMap<&str, &str> = match class {
            Some(class) => class.driver_parameters().collect(),
            None => [("clusterID", storage.cluster_id.as_str())].into(),
        };
        json!({
            "driver": storage.driver,
            "secret": secret.or_else(|| storage.secret.clone()).unwrap_or_default(),
            "parameters": parameters,
        })
    }

    /// The manifest around `spec`. It has no owner reference, so that a cascading deletion of the
    /// NodeFence leaves the NetworkFence in place.
    fn manifest_with(&self, mut spec: Value) -> Value {
        spec["cidrs"] = self.block.entries().map(|entry| entry.cidr()).collect();
        spec["fenceState"] = json!(self.direction);
        json!({
            "metadata": {
                "labels": {"app.kubernetes.io/managed-by": "holdkeeper", Meta::EXCLUDE_FROM_BACKUP: "true"},
                "annotations": {NetworkFence::NODE: self.node, ATTEMPT: self.attempt},
            },
            "spec": spec,
        })
    }
}

fn requires_driver(error: &Error) -> bool {
    let refusal = error.api();
    refusal.is_some_and(|it| it.code == 422 && it.message.contains("spec.driver: Required"))
}

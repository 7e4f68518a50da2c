//! Reads each node's BMC, with the caller's rights and network.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Key, Text, Wait};
use holdkeeper_runtime::Reader;

use crate::lister::{ListedObjects, Lister};
use crate::power::check::verdict::{is_in_service, judge, read_system};
use crate::power::machine::Machine;
use crate::power::redfish::{Endpoint, Redfish};

const CONCURRENCY: usize = 16;

pub(super) struct PowerCheck {
    pub url: Text,
    pub outcome: Result<(), Wait>,
}

/// The outcome for each of the nodes that has a NodePower.
pub(super) async fn check_all(
    names: &[Text],
    lister: &ListedObjects,
    live: &Reader,
    flags: &Flags,
) -> BTreeMap<Text, PowerCheck> {
    let redfish = &Redfish::default();
    let checks = names.iter().map(|name| async move {
        let key = Key::cluster(name.clone());
        let node = lister.get::<Node>(&key).ok()??;
        let machine = Machine::find(lister, lister, &node).ok()?;
        let in_service = is_in_service(&node, &lister.find(&Fence::OF_NODE, &key).ok()?);
        let reading = read_system(redfish, &Endpoint::of(&machine.power), live, flags).await;
        let outcome = match &reading {
            // A caller who may not read the Secret gets what Holdkeeper last found.
            Err(error) if error.is_secret_forbidden() && machine.is_verified => machine.health(),
            _ => judge(&machine, &reading, in_service),
        };
        let url = machine.power.spec.url.trim().into();
        Some((name.clone(), PowerCheck { url, outcome }))
    });
    let checks: Vec<_> = checks.collect();
    let outcomes: Vec<_> = stream::iter(checks)
        .buffer_unordered(CONCURRENCY)
        .collect()
        .await;
    outcomes.into_iter().flatten().collect()
}

//! Decides which machine a node's BMC must turn out to be. No I/O.

use std::sync::Arc;

use holdkeeper_api::fencing::{NodePower, NodePowerDetails};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Index, Key, View, Wait};

use super::address::BmcAddress;
use super::uuid::SystemUuid;
use crate::lister::Lister;
use crate::reasons;

/// NodePowers by their URL and by the UUIDs that they claim.
pub const CLAIMING: Index<NodePower> = Index {
    name: "machine",
    keys: |power| {
        let recorded = &power.status.details.system_uuid;
        let uuids = power.spec.system_uuid.iter().chain([recorded]);
        let uuids = uuids
            .filter_map(|text| SystemUuid::parse(text))
            .map(uuid_key);
        uuids.chain(url_key(power)).collect()
    },
};
const WITH_UUID: Index<Node> = Index {
    name: "system-uuid",
    keys: |node| {
        SystemUuid::parse(node.system_uuid())
            .map(uuid_key)
            .into_iter()
            .collect()
    },
};

/// A Node's NodePower.
#[derive(Clone)]
pub struct Machine {
    pub power: Arc<NodePower>,
    /// What its BMC must report, or why no answer would prove that it is this node's.
    pub uuid: Result<SystemUuid, Wait>,
    /// Whether a check has found that UUID, and the system On, while this Node was Ready.
    pub is_verified: bool,
}

impl Machine {
    /// Fails with `NoPowerControl` if the node has no NodePower that can be read.
    pub fn find(powers: &impl Lister, nodes: &impl Lister, node: &Node) -> Result<Self, Wait> {
        let cause = match powers.get::<NodePower>(node.key()) {
            Ok(Some(power)) => return Ok(Self::new(power, node, powers, nodes)),
            Ok(None) => "the node has no NodePower".to_owned(),
            Err(wait) => format!("the node's NodePower cannot be read: {}", wait.message),
        };
        Err(reasons::NO_POWER_CONTROL.wait(node.object_ref(), cause))
    }

    pub fn new(
        power: Arc<NodePower>,
        node: &Node,
        powers: &impl Lister,
        nodes: &impl Lister,
    ) -> Self {
        let record = current_record(&power);
        let expected = SystemUuid::parse(
            power
                .spec
                .system_uuid
                .as_deref()
                .unwrap_or(node.system_uuid()),
        );
        let is_verified = record.node_uid.as_ref() == Some(&node.meta.uid)
            && SystemUuid::parse(&record.system_uuid) == expected;
        let refuse = |message: &str| reasons::WRONG_MACHINE.wait(power.object_ref(), message);
        let identify = || {
            let uuid = expected.ok_or_else(|| {
                refuse(
                    "neither the Node nor spec.systemUUID gives a UUID that identifies a machine",
                )
            })?;
            for key in url_key(&power).into_iter().chain([uuid_key(uuid)]) {
                let claimants = powers.find(&CLAIMING, &key)?;
                if let Some(other) = claimants.iter().find(|other| other.key() != power.key()) {
                    return Err(refuse(&format!(
                        "{} has the same URL or UUID",
                        other.object_ref()
                    )));
                }
            }
            let earlier = SystemUuid::parse(&record.node_system_uuid);
            if power.spec.system_uuid.is_some()
                && earlier.is_some()
                && earlier != SystemUuid::parse(node.system_uuid())
            {
                return Err(refuse(
                    "the Node's UUID has changed since spec.systemUUID was checked",
                ));
            }
            // Once verified, a kubelet that reports a neighbour's UUID cannot spoil its record.
            if !is_verified {
                let twins = nodes.find(&WITH_UUID, &uuid_key(uuid))?;
                if let Some(other) = twins.iter().find(|other| other.key() != node.key()) {
                    return Err(refuse(&format!(
                        "{} reports the UUID {uuid}",
                        other.object_ref()
                    )));
                }
            }
            Ok(uuid)
        };
        Self {
            uuid: identify(),
            is_verified,
            power,
        }
    }

    /// The check's finding that the system was not On although the node was Ready, unless that can
    /// be a power failure which the Node did not show yet. Such a BMC's `Off` proves nothing.
    pub fn contradiction(&self) -> Option<&Wait> {
        let waits = self.power.status.standing.waits.iter();
        let mut waits = waits.filter(|_| is_current(&self.power) && !self.is_verified);
        waits.find(|wait| wait.is(&reasons::NOT_ON) && wait.remedy == reasons::NOT_ON.remedy)
    }

    /// The UUID for a fence. It goes on after any other failed check, whose cause may have passed.
    pub fn trusted_uuid(&self) -> Result<SystemUuid, Wait> {
        self.contradiction().cloned().map_or(self.uuid.clone(), Err)
    }

    /// Fails with the finding of the last check.
    pub fn health(&self) -> Result<(), Wait> {
        self.trusted_uuid()?;
        let mut waits = self.power.status.standing.waits.iter();
        let failure = waits.find(|wait| is_current(&self.power) && wait.severity.needs_person());
        failure.cloned().map_or(Ok(()), Err)
    }
}

/// What the checks have recorded about the present spec.
pub fn current_record(power: &NodePower) -> NodePowerDetails {
    if is_current(power) {
        power.status.details.clone()
    } else {
        NodePowerDetails::default()
    }
}

fn is_current(power: &NodePower) -> bool {
    power.status.standing.observed_generation == Some(power.meta.lifecycle.generation)
}

fn url_key(power: &NodePower) -> Option<Key> {
    Some(Key::cluster(
        BmcAddress::parse(&power.spec.url).ok()?.to_string(),
    ))
}

fn uuid_key(uuid: SystemUuid) -> Key {
    Key::cluster(format!("{:x}", uuid.canonical()))
}

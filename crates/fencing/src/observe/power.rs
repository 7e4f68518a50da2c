//! Observes what a fence by power depends on: the BMC, and what is left on the node.
//!
//! The BMC is polled in the background, so one that hangs takes no worker from another node.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::fencing::{Fence, NodePower, PowerRecord, PowerState};
use holdkeeper_api::k8s::{Claim, Node, OUT_OF_SERVICE, Pod, Taint, VolumeAttachment};
use holdkeeper_api::{Flags, Key, ObjectRef, Text, Uid, View, Wait};
use holdkeeper_runtime::{Error, PollSource, PollTiming, Poller, Query, Reader};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::NodeState;
use crate::lister::{ListedObjects, Lister};
use crate::power::machine::Machine;
use crate::power::redfish::{BmcError, Endpoint, Reading, Redfish, Supply};
use crate::power::timing::{AFTER_DENIAL, Timing};
use crate::reasons;

pub struct BmcSource {
    pub redfish: Arc<Redfish>,
    pub live: Reader,
}

/// One stay of one fence in one state, so that no reading from before it is ever used.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PollTarget {
    fence: Uid,
    state: PowerState,
    since: Option<Timestamp>,
    endpoint: Endpoint,
    deadline: Duration,
}

impl PollSource for BmcSource {
    /// Far more than there are fences at once, so that none waits for another's BMC.
    const CONCURRENCY: usize = 1024;

    type Target = PollTarget;
    type Value = Result<Reading, BmcError>;

    async fn poll(&self, target: &PollTarget) -> Result<Self::Value, Wait> {
        Ok(self.read(target).await)
    }

    fn no_value(&self, _: &PollTarget) -> Wait {
        reasons::POWERING_OFF.wait(
            NodePower::KIND.object(&Key::default()),
            "the BMC has not answered yet",
        )
    }
}

impl BmcSource {
    /// In the state Planned, returns Off only if two reads in a row say so of one machine.
    async fn read(&self, target: &PollTarget) -> Result<Reading, BmcError> {
        let system = self.redfish.open(
            &target.endpoint,
            &self.live,
            target.deadline,
            AFTER_DENIAL.0,
        );
        let mut system = system.await?;
        let first = system.read().await?;
        if first.supply != Supply::Off || target.state != PowerState::Planned {
            return Ok(first);
        }
        tokio::time::sleep(target.deadline / 5).await;
        let second = system.read().await?;
        Ok(Reading {
            uuid: second.uuid.filter(|_| second.uuid == first.uuid),
            ..second
        })
    }
}

impl NodeState {
    /// Finds the node's NodePower while `fencing.power` is `never`, when the kind is not watched.
    pub async fn find_machine_live(&mut self, nodes: &impl Lister, live: &Reader) {
        let Some(node) = &self.objects.node else {
            return;
        };
        let mut powers = ListedObjects::default();
        self.power.machine = match live.list::<NodePower>(&Query::all()).await {
            Ok(listed) => {
                powers.add(listed);
                Machine::find(&powers, nodes, node)
            }
            Err(error) => Err(reasons::NO_POWER_CONTROL.wait(
                node.object_ref(),
                format!("cannot list NodePowers: {error}"),
            )),
        };
    }

    /// Takes the latest reading for each fence that waits on the BMC. `key` is queued at the next.
    pub fn poll_power<K: Ord + Clone + Send + 'static>(
        &mut self,
        poller: &Poller<BmcSource, K>,
        key: &K,
        flags: &Flags,
    ) {
        let Ok(machine) = &self.power.machine else {
            return;
        };
        let timing = Timing::of(flags);
        let node = self.objects.node.as_ref();
        let is_tainted = node.is_some_and(|node| node.taint(OUT_OF_SERVICE).is_some());
        for fence in self.objects.own_fences().filter(|fence| fence.is_open()) {
            let Some(record) = fence
                .power()
                .filter(|record| record.state != PowerState::On)
            else {
                continue;
            };
            let target = PollTarget {
                fence: fence.meta.uid.clone(),
                state: record.state,
                since: record.since,
                endpoint: Endpoint::of(&machine.power),
                deadline: timing.request,
            };
            let interval = poll_interval(record, is_tainted, timing, Timestamp::now());
            // A reading lasts until the next: three requests, the pause between two, and the Secret.
            let max_age = interval + 4 * timing.request + Duration::from_secs(5);
            let pace = PollTiming::new(interval, max_age);
            if let Ok(polled) = poller.get(&target, pace, key.clone()) {
                self.power
                    .readings
                    .insert(target.fence, polled.value.clone());
            }
        }
    }

    /// Looks for what keeps a machine off. Pods are listed live, since the cache has no tolerations.
    pub async fn find_holdout(&mut self, cache: &impl Lister, live: &Reader) -> Result<(), Error> {
        let is_off = |fence: &Fence| {
            fence.is_open() && fence.power().is_some_and(|it| it.state == PowerState::Off)
        };
        let Some(node) = self
            .objects
            .node
            .as_ref()
            .filter(|_| self.objects.own_fences().any(is_off))
        else {
            return Ok(());
        };
        let on_node = Query::all().with_field("spec.nodeName", node.name());
        let pods: Vec<Box<RawValue>> = live.list_as(&Pod::KIND, &on_node).await?;
        let pods = pods.iter().map(|raw| {
            Ok((
                serde_json::from_str(raw.get())?,
                serde_json::from_str(raw.get())?,
            ))
        });
        let pods: Vec<_> =
            pods.collect::<serde_json::Result<_>>()
                .map_err(|error| Error::Decode {
                    kind: Pod::KIND.name,
                    cause: error.to_string(),
                })?;
        self.power.holdout = holdout(node, &pods, cache)?;
        Ok(())
    }
}

/// Short while a change is expected, and long once it is overdue.
fn poll_interval(
    record: &PowerRecord,
    is_tainted: bool,
    timing: Timing,
    now: Timestamp,
) -> Duration {
    let is_overdue = record
        .since
        .is_some_and(|since| now > timing.timeout.after(since));
    match record.state {
        // The machine may be left off for as long as its repair takes.
        PowerState::PoweringOn if is_overdue => 6 * timing.request,
        // No change is expected, and each poll leads to a list of the node's pods.
        PowerState::Off if is_tainted => timing.request / 2,
        _ if is_overdue => timing.request / 2,
        _ => timing.request / 10,
    }
}

/// A pod that the out-of-service taint must remove, or else an attachment that no staying pod uses.
fn holdout(
    node: &Node,
    pods: &[(Pod, Tolerations)],
    cache: &impl Lister,
) -> Result<Option<ObjectRef>, Wait> {
    let mut staying_volumes = BTreeSet::new();
    for (pod, tolerations) in pods
        .iter()
        .filter(|(pod, _)| !pod.is_finished() && !pod.mirror)
    {
        if !node
            .taint(OUT_OF_SERVICE)
            .is_some_and(|taint| tolerations.outlast(taint))
        {
            return Ok(Some(pod.object_ref()));
        }
        for key in pod.claim_keys() {
            staying_volumes.extend(
                cache
                    .get::<Claim>(&key)?
                    .and_then(|claim| claim.volume.clone()),
            );
        }
    }
    let attachments = cache.find(&VolumeAttachment::ON_NODE, node.key())?;
    let stays = |it: &VolumeAttachment| {
        it.volume
            .as_ref()
            .is_some_and(|name| staying_volumes.contains(name))
    };
    Ok(attachments
        .iter()
        .find(|it| !stays(it))
        .map(|it| it.object_ref()))
}

/// The part of a Pod that the view leaves out.
#[derive(Deserialize)]
struct Tolerations {
    spec: TolerationsSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TolerationsSpec {
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: Text,
    operator: Text,
    value: Text,
    effect: Text,
    #[serde(rename = "tolerationSeconds")]
    seconds: Option<i64>,
}

impl Tolerations {
    /// Whether the pod is never evicted for `taint`. Kubernetes goes by the first that matches.
    fn outlast(&self, taint: &Taint) -> bool {
        let first = self.spec.tolerations.iter().find(|it| {
            (it.key.is_empty() || it.key == taint.key)
                && (it.effect.is_empty() || it.effect == taint.effect)
                && (it.operator == "Exists" || it.value == taint.value)
        });
        first.is_some_and(|toleration| toleration.seconds.is_none())
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::TimeSpan;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bmc_is_polled_often_only_while_a_change_is_expected() {
        let timing = Timing {
            timeout: TimeSpan::from_secs(120),
            request: Duration::from_secs(10),
        };
        for (state, is_tainted, age, seconds) in [
            (PowerState::Planned, true, 0, 1),
            (PowerState::Planned, false, 121, 5),
            (PowerState::Off, false, 0, 1),
            (PowerState::Off, true, 0, 5),
            (PowerState::PoweringOn, true, 120, 1),
            (PowerState::PoweringOn, true, 121, 60),
        ] {
            let record = PowerRecord::default().entering(state, Timestamp::UNIX_EPOCH);
            let now = Timestamp::from_second(age).unwrap();
            let interval = poll_interval(&record, is_tainted, timing, now);
            assert_eq!(interval.as_secs(), seconds, "{state:?} after {age} s");
        }
    }

    #[test]
    fn only_a_matching_toleration_without_an_end_keeps_a_pod() {
        let taint = json!({"key": OUT_OF_SERVICE, "value": "holdkeeper", "effect": "NoExecute"});
        let taint = serde_json::from_value(taint).unwrap();
        for (toleration, stays) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": OUT_OF_SERVICE, "value": "holdkeeper"}), true),
            (
                json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown"}),
                false,
            ),
            (json!({"operator": "Exists", "effect": "NoSchedule"}), false),
            (
                json!({"operator": "Exists", "tolerationSeconds": 300}),
                false,
            ),
            (
                json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists"}),
                false,
            ),
        ] {
            let pod = json!({"spec": {"tolerations": [toleration]}});
            let tolerations: Tolerations = serde_json::from_value(pod).unwrap();
            assert_eq!(tolerations.outlast(&taint), stays, "{toleration}");
        }
    }
}

//! Holds a node's medik8s Lease during its update, so that NodeHealthCheck does not remediate a
//! planned reboot.
//!
//! The updates controller takes the Lease before the cordon, and extends it before the grant. The
//! controller here renews it during the drain, and deletes it once the node has settled. After the
//! grant, and while the node is not Ready, it is left to run out, so a node that stays down is
//! remediated.

use std::fmt;
use std::sync::Arc;

use holdkeeper_api::fencing::medik8s::{self, HOLDER, NodeLease};
use holdkeeper_api::interlock::FENCE_FOR_REBOOT;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{Phase, Progress, UpdateGroupSpec};
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Plan, Target, TimeSpan, View};
use holdkeeper_runtime::{Cache, Context, Controller, Error, Observer, Query, Watches, Write};
use jiff::Timestamp;
use serde_json::json;

use crate::step::{Action, Purpose};

const WHILE_DRAINING: TimeSpan = TimeSpan::from_secs(120);
const RENEW_EVERY: TimeSpan = TimeSpan::from_secs(30);
/// A Lease with less than this left is renewed.
const MARGIN: TimeSpan = TimeSpan::from_secs(75);
const ALL: &str = "leases";

/// Takes the Lease for a cordon or a grant. Fails with `NodeLeased` while someone else holds it.
pub async fn take(node: &Node, action: &Action, context: &Context) -> Result<(), Error> {
    if !medik8s::is_enabled(&context.flags) {
        return Ok(());
    }
    let key = NodeLease::key_of(node.name(), &context.flags)?;
    let lease = context.client.get::<NodeLease>(&key).await?;
    let duration = match action {
        Action::Write(Purpose::Grant, _) => context
            .flags
            .get(&FENCE_FOR_REBOOT.flag)?
            .unwrap_or_default(),
        _ if node.is_ready() => WHILE_DRAINING,
        // A Lease of ours would make NodeHealthCheck skip a node that may be dead.
        _ => {
            return Ok(lease
                .unwrap_or_default()
                .check_free(node, Timestamp::now())?);
        }
    };
    write(node, &key, lease.as_ref(), duration, context).await
}

/// Conditional on `seen`, so that it neither takes another's Lease nor shortens a grant's.
async fn write(
    node: &Node,
    key: &Key,
    seen: Option<&NodeLease>,
    duration: TimeSpan,
    context: &Context,
) -> Result<(), Error> {
    let now = Timestamp::now();
    seen.map_or(Ok(()), |lease| lease.check_free(node, now))?;
    // medik8s ignores a Lease that was renewed in its future, and clocks differ.
    let renewed = format!("{:.6}", now - jiff::SignedDuration::from_secs(2));
    let seconds = i32::try_from(duration.0.as_secs())
        .unwrap_or(i32::MAX)
        .max(1);
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.meta.uid});
    let mut lease = json!({"spec": {"holderIdentity": HOLDER, "renewTime": renewed, "leaseDurationSeconds": seconds}});
    if !seen.is_some_and(NodeLease::is_ours) {
        lease["spec"]["acquireTime"] = json!(renewed);
    }
    let write = if let Some(seen) = seen {
        Write::patch(seen.target(), lease)
    } else {
        lease["metadata"] = json!({"ownerReferences": [owner]});
        Write::create(NodeLease::KIND, key, lease)
    };
    context
        .client
        .write(write)
        .await
        .map(drop)
        .map_err(Error::stale_if_exists)
}

pub struct NodeLeases;

/// A node that is being drained or has a Lease of ours, with that Lease's key.
pub struct Holding {
    key: Key,
    node: Arc<Node>,
    lease: Option<NodeLease>,
}

pub enum Step {
    Renew(Arc<Holding>),
    Delete(Target),
}

impl Controller for NodeLeases {
    const AREA: Area = Area::Updates;
    const NAME: &'static str = "node-lease";
    const FLAGS: &'static [&'static dyn AnyFlag] = &[&medik8s::ENABLED, &medik8s::LEASE_NAMESPACE];
    const CONCURRENCY: usize = 1;

    type Spec = UpdateGroupSpec;
    type Key = &'static str;
    type Observed = Vec<Arc<Holding>>;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Self::Key>) {
        if medik8s::is_enabled(flags) {
            watches.on_change(|old: Option<&Node>, new, _| {
                let state = |node: &Node| phase(node).map(|phase| (phase, node.is_ready()));
                Vec::from_iter((old.and_then(state) != new.and_then(state)).then_some(ALL))
            });
        }
    }

    fn keys(&self, _: &Cache, flags: &Flags) -> Vec<Self::Key> {
        Vec::from_iter(medik8s::is_enabled(flags).then_some(ALL))
    }

    async fn observe(
        &self,
        _: &Self::Key,
        observer: &Observer<'_>,
    ) -> Result<Self::Observed, Error> {
        let Observer { cache, live, flags } = *observer;
        if !medik8s::is_enabled(flags) {
            return Ok(Vec::new());
        }
        let namespace = flags.get(&medik8s::LEASE_NAMESPACE)?;
        let leases: Vec<NodeLease> = live.list(&Query::in_namespace(&namespace)).await?;
        let mut nodes = cache
            .find(&Progress::IN_PHASE, &Key::cluster(Phase::Draining.name()))?
            .readable();
        let ours = leases.iter().filter(|lease| lease.is_ours());
        for name in ours.filter_map(|lease| lease.name().strip_prefix("node-")) {
            nodes.extend(
                cache
                    .get::<Node>(&Key::cluster(name))?
                    .filter(|node| phase(node).is_none()),
            );
        }
        let holding = |node: Arc<Node>| {
            let key = NodeLease::key_of(node.name(), flags)?;
            let lease = leases.iter().find(|lease| *lease.key() == key).cloned();
            Ok(Arc::new(Holding { key, node, lease }))
        };
        nodes.into_iter().map(holding).collect()
    }

    fn plan(holdings: &Self::Observed, _: &Flags, now: Timestamp) -> Plan<Step> {
        let mut plan = Plan::default();
        for holding in holdings {
            let lease = holding.lease.as_ref();
            if phase(&holding.node).is_none() {
                plan.steps
                    .extend(lease.map(|lease| Step::Delete(lease.target())));
                continue;
            }
            if !holding.node.is_ready() {
                continue;
            }
            plan.wake_by(RENEW_EVERY.after(now));
            if lease.and_then(|lease| lease.valid_until(now)) < Some(MARGIN.after(now)) {
                plan.steps.push(Step::Renew(holding.clone()));
            }
        }
        plan
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        match step {
            Step::Renew(it) => {
                write(
                    &it.node,
                    &it.key,
                    it.lease.as_ref(),
                    WHILE_DRAINING,
                    context,
                )
                .await
            }
            Step::Delete(lease) => context
                .client
                .write(Write::delete(lease.clone()))
                .await
                .map(drop),
        }
    }
}

fn phase(node: &Node) -> Option<Phase> {
    Some(Progress::of(node).ok()??.phase)
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        match self {
            Self::Renew(holding) => holding.node.target(),
            Self::Delete(lease) => lease.clone(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Renew(_) => "renew the node's medik8s Lease",
            Self::Delete(_) => "delete the node's medik8s Lease",
        })
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::Readiness;

    use super::*;

    #[test]
    fn the_lease_of_a_draining_node_is_renewed_only_while_it_is_ready() {
        let now = Timestamp::UNIX_EPOCH;
        let progress = json!({
            "format": 1, "node": "u", "ticket": "1", "protocol": "Holdkeeper", "token": "t",
            "phase": Phase::Draining, "since": now,
        });
        let annotations = json!({Progress::ANNOTATION: progress.to_string()});
        let node = json!({"metadata": {"name": "a", "uid": "u", "annotations": annotations}});
        for is_ready in [true, false] {
            let mut node: Node = serde_json::from_value(node.clone()).unwrap();
            node.readiness = Readiness::new(is_ready, now);
            let holding = Holding {
                key: Key::new("medik8s-leases", "node-a"),
                node: Arc::new(node),
                lease: None,
            };
            let plan = NodeLeases::plan(&vec![Arc::new(holding)], &Flags::default(), now);
            assert_eq!(matches!(plan.steps[..], [Step::Renew(_)]), is_ready);
        }
    }
}

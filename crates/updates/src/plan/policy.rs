//! One type for the rules of a NodeUpdateGroup and of a Deckhouse NodeGroup.

use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::deckhouse::{self, ApprovalMode, Checksums, NodeGroup};
use holdkeeper_api::updates::{
    DrainOptions, Limit, Protocol, Rollout, UnmanagedPods, UpdateGroup, WindowSpec,
};
use holdkeeper_api::{Flags, Key, ObjectRef, TimeSpan, View, Wait};
use holdkeeper_calendar::{Window, WindowState, Windows, parse_zone};
use jiff::Timestamp;

use crate::flags::MAX_NODES;
use crate::gates::Verdict;
use crate::observed::{ClusterState, Deckhouse};
use crate::reasons;

pub struct GroupPolicy<'a> {
    /// Its position among all policies.
    pub index: usize,
    pub object: ObjectRef,
    pub source: GroupSource<'a>,
    /// How many nodes it has.
    pub size: usize,
    pub limit: Limit,
    /// Set if it has more than `updates.max-nodes`. It then reserves no slot, but keeps those that it
    /// has.
    pub oversize: Option<Wait>,
    /// An error if the group cannot serve requests at all.
    pub window: Result<WindowState, Wait>,
    /// Its record as it is stored. Empty if its spec needs none.
    pub rollout: Rollout,
    /// Its gates that are not about pods.
    pub gates: Vec<Verdict<'a>>,
}

#[derive(Clone, Copy)]
pub enum GroupSource<'a> {
    Own(&'a UpdateGroup),
    /// `None` if it cannot be read.
    Deckhouse(Option<&'a NodeGroup>),
}

pub fn all<'a>(
    groups: &'a [Arc<UpdateGroup>],
    cluster: &'a ClusterState,
    flags: &Flags,
    now: Timestamp,
) -> Vec<GroupPolicy<'a>> {
    let mut policies = Vec::new();
    let mut add = |object: ObjectRef, source, limit, window| {
        let (rollout, gates) = match source {
            GroupSource::Own(group) if group.spec.has_rollout() => {
                let rollout = cluster.rollout(group);
                let gates = (cluster.gates).judge(group, rollout.last_slot_freed, flags, now);
                (rollout.clone(), gates)
            }
            _ => Default::default(),
        };
        let size = cluster.sizes.get(&object).copied().unwrap_or(0);
        policies.push(GroupPolicy {
            index: policies.len(),
            oversize: check_size(&object, size, flags).err(),
            object,
            source,
            size,
            limit,
            window,
            rollout,
            gates,
        });
    };
    for group in groups {
        let window = window_state(group.object_ref(), &group.spec.windows, now, |it| {
            let zone = parse_zone(&it.time_zone)?;
            Ok(Window::parse(&it.days, &it.from, &it.to, &zone)?)
        });
        let limit = group.spec.max_unavailable;
        add(group.object_ref(), GroupSource::Own(group), limit, window);
    }
    if let Some(deckhouse) = &cluster.deckhouse {
        for (name, group) in &deckhouse.groups {
            let group = group.as_deref().map_err(Wait::clone);
            let readable = group.as_ref().ok().copied();
            let limit = readable.map(|group| group.spec.update.max_concurrent);
            add(
                NodeGroup::KIND.object(&Key::cluster(name.clone())),
                GroupSource::Deckhouse(readable),
                limit.unwrap_or_default(),
                group.and_then(|group| deckhouse_window(group, deckhouse, now)),
            );
        }
    }
    policies
}

fn check_size(group: &ObjectRef, size: usize, flags: &Flags) -> Result<(), Wait> {
    let limit = flags.get(&MAX_NODES)?;
    if size <= limit.get() {
        return Ok(());
    }
    let message = format!("the group has {size} nodes, and the limit is {limit}");
    Err(reasons::TOO_MANY_NODES.wait(group.clone(), message))
}

fn deckhouse_window(
    group: &NodeGroup,
    deckhouse: &Deckhouse,
    now: Timestamp,
) -> Result<WindowState, Wait> {
    let disruptions = &group.spec.disruptions;
    if disruptions.approval_mode == ApprovalMode::RollingUpdate {
        let message =
            "the NodeGroup is updated by replacing machines, which Holdkeeper does not do";
        return Err(reasons::NOT_SERVED.wait(group.object_ref(), message));
    }
    if deckhouse.checksums.clone()?.is_none() {
        let secret = Checksums::KIND.object(&Checksums::location());
        let message = format!("nothing is approved while {secret} is missing");
        return Err(reasons::NO_CHECKSUMS.wait(secret, message));
    }
    let parse = |it: &WindowSpec| Ok(Window::parse_deckhouse(&it.days, &it.from, &it.to)?);
    let windows = &disruptions.automatic.windows;
    window_state(group.object_ref(), windows, now, parse)
}

fn window_state(
    group: ObjectRef,
    windows: &[WindowSpec],
    now: Timestamp,
    parse: impl Fn(&WindowSpec) -> anyhow::Result<Window>,
) -> Result<WindowState, Wait> {
    let parse =
        |(position, window)| parse(window).map_err(|error| format!("windows[{position}]: {error}"));
    let windows: Result<Windows, _> = windows.iter().enumerate().map(parse).collect();
    let windows = windows.map_err(|message| reasons::INVALID_GROUP.wait(group, message))?;
    Ok(windows.state(now))
}

impl<'a> GroupPolicy<'a> {
    pub fn protocol(&self) -> Protocol {
        match self.source {
            GroupSource::Own(_) => Protocol::Holdkeeper,
            GroupSource::Deckhouse(_) => Protocol::Deckhouse,
        }
    }

    /// What is wrong with the group itself.
    pub fn errors(&self) -> impl Iterator<Item = &Wait> {
        self.oversize.iter().chain(self.window.as_ref().err())
    }

    pub fn update_group(&self) -> Option<&'a UpdateGroup> {
        match self.source {
            GroupSource::Own(group) => Some(group),
            GroupSource::Deckhouse(_) => None,
        }
    }

    pub fn node_group(&self) -> Option<&'a NodeGroup> {
        match self.source {
            GroupSource::Own(_) => None,
            GroupSource::Deckhouse(group) => group,
        }
    }

    /// The label that names a node's zone.
    pub fn topology_key(&self) -> Option<&'a str> {
        self.update_group()?.spec.topology_key.as_deref()
    }

    pub fn contains(&self, node: &Node) -> bool {
        match self.source {
            GroupSource::Own(group) => group.spec.selects(node),
            GroupSource::Deckhouse(_) => deckhouse::group_of(node) == Some(&self.object.name),
        }
    }

    /// How this group drains `node`.
    pub fn drain(&self, node: &Node, cluster: &ClusterState) -> Option<DrainOptions> {
        let group = match self.source {
            GroupSource::Own(group) => return Some(group.spec.drain),
            GroupSource::Deckhouse(group) => group?,
        };
        // As in Deckhouse: do not drain the only master, or Deckhouse's own node while its group has no
        // other Ready node.
        let own_node = cluster.deckhouse.as_ref()?.own_node.as_deref();
        let spared = (group.name() == "master" && group.status.nodes == 1)
            || (own_node == Some(node.name()) && group.status.ready < 2);
        let timeout = group
            .spec
            .node_drain_timeout_second
            .map(TimeSpan::from_secs);
        let mut rules = DrainOptions::default();
        rules.enabled =
            !spared && group.spec.disruptions.automatic.drain_before_approval != Some(false);
        rules.timeout = timeout.unwrap_or(rules.timeout);
        rules.unmanaged_pods = UnmanagedPods::Evict;
        rules.preflight = false;
        Some(rules)
    }
}

//! The steps that the fencing planner can return.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::fencing::{
    AddressRecord, Direction, Fence, FenceDetails, FenceTrigger, Knowledge, NetworkFence, Phase,
    PowerMode, PowerState, Storage,
};
use holdkeeper_api::k8s::{Node, VolumeAttachment};
use holdkeeper_api::{Effect, Key, Kind, ObjectRef, Target, Text, Uid, View};

use crate::ceph::BlocklistEdit;
use crate::network_fence::NewNetworkFence;
use crate::node_facts::NodeFacts;
use crate::power::redfish::{Endpoint, ResetType};
use crate::power::uuid::SystemUuid;

/// A made-up kind, for steps whose subject is a Ceph cluster's blocklist.
const BLOCKLIST: Kind = Kind::cluster("", &[], "CephBlocklist", "");

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Changes a fence or what it blocks, unless a live read of the Node differs from `seen`.
    Fence {
        fence: Arc<Fence>,
        seen: Option<NodeFacts>,
        action: FenceOp,
    },
    CreateNodeFence(NewFence),
    Reset(Box<Reset>),
    /// Ends this process, so that a replica on another node can power the fence's node off.
    Resign(Target),
    /// Changes the Node's taints, conditional on its version.
    Taint {
        fence: Key,
        node: Arc<Node>,
        change: TaintChange,
        /// The pods whose volumes the planner knew. If set, any other with storage fails the step.
        covered: Option<BTreeSet<Uid>>,
        /// If set, the step fails unless a live read shows this system to be off.
        off: Option<RecordedSystem>,
    },
    SaveRecord(Box<RecordWrite>),
    DeleteRecord(Target),
    ExcludeFromBackup(Target),
    RemoveFinalizer(Arc<Fence>),
    DeleteReleased(Target),
}

/// Creates a NodeFence, unless `cap` (`fencing.max-concurrent`) automatic ones are unreleased.
#[derive(Clone, Debug, PartialEq)]
pub struct NewFence {
    pub node: Arc<Node>,
    pub name: Text,
    pub trigger: FenceTrigger,
    pub cap: Option<u32>,
    pub power: Option<PowerMode>,
}

/// Records a request in the fence's status and sends it, unless the Node differs from `seen`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reset {
    pub fence: Arc<Fence>,
    pub seen: Option<NodeFacts>,
    pub system: RecordedSystem,
    pub kind: ResetType,
}

/// The system that a NodePower names now, and the UUID that the fence has recorded for it.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedSystem {
    pub power: ObjectRef,
    pub endpoint: Endpoint,
    pub uuid: SystemUuid,
}

/// The step of a controller that only reports.
pub enum NoStep {}

impl holdkeeper_api::Step for NoStep {
    fn subject(&self) -> Target {
        match *self {}
    }
}

impl fmt::Display for NoStep {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FenceOp {
    /// Writes to the NodeFence's status what is about to be blocked or lifted. Fails if one of the
    /// `absent` NetworkFences exists.
    WriteIntent {
        details: Box<FenceDetails>,
        absent: Vec<Text>,
    },
    CreateNetworkFence(Box<NewNetworkFence>),
    /// Sets a NetworkFence's `fenceState` to Unfenced.
    Unfence {
        target: Target,
        attempt: Text,
    },
    DeleteNetworkFence(Target),
    Block {
        storage: Storage,
        edits: Vec<BlocklistEdit>,
    },
    Unblock {
        storage: Storage,
        edits: Vec<BlocklistEdit>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaintChange {
    /// Adds `holdkeeper.dev/fenced`.
    KeepPodsOff,
    /// Adds the out-of-service taint, and `holdkeeper.dev/fenced` if it is missing.
    OutOfService,
    /// Removes `holdkeeper.dev/fenced`, and the out-of-service taint if Holdkeeper set it.
    Clear,
}

/// Writes a node's record, unless a live read shows the node or an attachment to have changed.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordWrite {
    pub node: Arc<Node>,
    pub stored: Option<Arc<AddressRecord>>,
    pub knowledge: Knowledge,
    pub gated: BTreeSet<Text>,
    pub attachments: Vec<Arc<VolumeAttachment>>,
}

impl Step {
    /// The fence and the status that the step writes, if it writes an intent.
    pub fn intent(&self) -> Option<(&Fence, &FenceDetails)> {
        match self {
            Self::Fence {
                fence,
                action: FenceOp::WriteIntent { details, .. },
                ..
            } => Some((fence, details)),
            _ => None,
        }
    }
}

impl holdkeeper_api::Step for Step {
    /// Each NetworkFence and Ceph cluster is its own subject, so one that fails delays no other.
    fn subject(&self) -> Target {
        let by_name = |kind, name: &Text| Target {
            kind,
            key: Key::cluster(name.clone()),
            uid: "".into(),
            version: 0.into(),
        };
        match self {
            Self::Fence { fence, action, .. } => match action {
                FenceOp::WriteIntent { .. } => fence.target(),
                FenceOp::CreateNetworkFence(request) => by_name(NetworkFence::KIND, &request.name),
                FenceOp::Unfence { target, .. } | FenceOp::DeleteNetworkFence(target) => {
                    target.clone()
                }
                FenceOp::Block { storage, .. } | FenceOp::Unblock { storage, .. } => {
                    by_name(BLOCKLIST, &storage.cluster_id)
                }
            },
            Self::CreateNodeFence(NewFence { node, .. }) | Self::Taint { node, .. } => {
                node.target()
            }
            Self::Reset(reset) => reset.fence.target(),
            Self::SaveRecord(save) => save.node.target(),
            Self::RemoveFinalizer(fence) => fence.target(),
            Self::DeleteRecord(target)
            | Self::ExcludeFromBackup(target)
            | Self::Resign(target)
            | Self::DeleteReleased(target) => target.clone(),
        }
    }

    fn reported_on(&self) -> Option<&Key> {
        Some(match self {
            Self::Fence { fence, .. } | Self::RemoveFinalizer(fence) => fence.key(),
            Self::Taint { fence, .. } => fence,
            Self::CreateNodeFence(new) => new.node.key(),
            Self::Reset(reset) => reset.fence.key(),
            Self::SaveRecord(save) => save.node.key(),
            Self::DeleteRecord(target)
            | Self::ExcludeFromBackup(target)
            | Self::Resign(target)
            | Self::DeleteReleased(target) => &target.key,
        })
    }

    fn effect(&self) -> Effect {
        let is_recorded_work = match self {
            Self::Fence { fence, action, .. } => match action {
                FenceOp::Block { .. } => true,
                FenceOp::CreateNetworkFence(request) => request.direction == Direction::Fenced,
                // Some releases of csi-addons unfence on deletion.
                FenceOp::DeleteNetworkFence(_) => fence.phase() == Phase::Releasing,
                FenceOp::WriteIntent { .. } | FenceOp::Unfence { .. } | FenceOp::Unblock { .. } => {
                    false
                }
            },
            Self::Taint { change, .. } => *change != TaintChange::OutOfService,
            Self::RemoveFinalizer(_) => true,
            _ => false,
        };
        if is_recorded_work {
            Effect::Finish
        } else {
            Effect::Start
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fence { action, .. } => action.fmt(f),
            Self::CreateNodeFence(new) => write!(f, "create the NodeFence {}", new.name),
            Self::Reset(step) => write!(
                f,
                "send {:?} to the BMC of {}",
                step.kind, step.fence.spec.node_name
            ),
            Self::Resign(_) => f.write_str("stop leading"),
            Self::Taint { change, .. } => f.write_str(match change {
                TaintChange::KeepPodsOff => "keep pods off the node",
                TaintChange::OutOfService => "set the out-of-service taint",
                TaintChange::Clear => "remove Holdkeeper's taints",
            }),
            Self::SaveRecord(_) => f.write_str("write the node's address record"),
            Self::DeleteRecord(_) => f.write_str("delete the address record"),
            Self::ExcludeFromBackup(_) => f.write_str("exclude the NodeFence from backups"),
            Self::RemoveFinalizer(_) => f.write_str("remove the finalizer"),
            Self::DeleteReleased(_) => f.write_str("delete the released NodeFence"),
        }
    }
}

impl fmt::Display for FenceOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteIntent { details, .. } if details.phase == Some(Phase::Releasing) => {
                f.write_str("release the fence")
            }
            Self::WriteIntent { details, .. } if let Some(power) = &details.power => {
                let direction = if power.state < PowerState::PoweringOn {
                    "off"
                } else {
                    "on"
                };
                write!(f, "power the machine {direction} through {}", power.url)
            }
            Self::WriteIntent { details, .. } if details.blocks.is_empty() => {
                f.write_str("go on to the taint, with nothing to block")
            }
            Self::WriteIntent { details, .. } => {
                let blocks = details.blocks.iter();
                let blocks = blocks.map(|b| format!("{} in {}", join(b.entries()), b.storage));
                write!(f, "fence {}", join(blocks))
            }
            Self::CreateNetworkFence(_) => f.write_str("create the NetworkFence"),
            Self::Unfence { .. } => f.write_str("unfence"),
            Self::DeleteNetworkFence(_) => f.write_str("delete the NetworkFence"),
            Self::Block { edits, .. } => write!(f, "block {}", edited(edits)),
            Self::Unblock { edits, .. } => write!(f, "unblock {}", edited(edits)),
        }
    }
}

fn edited(edits: &[BlocklistEdit]) -> String {
    let entries: BTreeSet<_> = edits.iter().map(|edit| edit.entry()).collect();
    join(entries)
}

/// Joins with commas.
pub fn join(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

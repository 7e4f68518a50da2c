//! Approves node updates, never beyond a budget.
//!
//! ```text
//! agent, maintain, FleetLock ─► update.holdkeeper.dev/*    ─┐             ┌─► ledger: reserve, free
//!                                                           ├─► planner ─┼─► Node: cordon, grant, uncordon
//! Deckhouse's bashible ───────► update.node.deckhouse.io/* ─┘             └─► Pods: evict
//! ```
//!
//! Three rules keep the budget through stale caches, crashes and a frozen former leader:
//!
//! 1. A slot is reserved by a write to the one ledger, conditional on the version that was read
//!    before the Nodes were counted, live.
//! 2. A slot belongs to a ticket on the Node, and every later write to the Node is conditional on a
//!    version that showed that ticket.
//! 3. A slot is freed only after its ticket has left the Node, so a delayed write conflicts.
//!
//! Each slot's zone and StatefulSets, and each group's canaries and failures, are in the same ledger,
//! so the first rule covers them too.

mod apply;
mod cache_reader;
mod command;
mod controller;
mod descriptor;
mod flags;
mod fleetlock;
mod gates;
mod group_sizes;
mod heartbeats;
mod key;
mod ledger;
mod live;
mod marks;
mod metrics;
mod node_lease;
mod observe;
mod observed;
mod plan;
mod protocol;
mod reasons;
mod requester;
mod step;
mod surroundings;
mod workloads;

use holdkeeper_runtime::Manager;
use parking_lot::Mutex;

pub use self::command::Command;
pub use self::descriptor::UpdatesArea;
pub use self::flags::FLAGS;
pub use self::fleetlock::Options;
pub use self::metrics::METRICS;

/// Adds the controller, and the FleetLock listener if `options` ask for it.
pub async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
    manager.control(controller::Updates {
        group_sizes: group_sizes::GroupSizes::default(),
        sources: live::Sources {
            identity: observe::PodIdentity::from_env(),
            heartbeats: heartbeats::HeartbeatCache::default(),
            gates: gates::GateMonitor::new(manager.reader()),
        },
        shared_reads: Mutex::default(),
    });
    manager.control(node_lease::NodeLeases);
    fleetlock::install(manager, options).await
}

//! The fencing controller. It blocks a dead node's addresses in its storage systems, so that its
//! volumes can safely be attached elsewhere.
//!
//! A block is made through a csi-addons NetworkFence, or by the *direct* backend, which edits
//! Ceph's blocklist itself. An out-of-service taint leads to a NetworkFence in three reconciles:
//!
//! 1. `plan.rs` sees the taint, and creates a NodeFence.
//! 2. `plan/fence.rs` writes the blocks that `plan/new_blocks.rs` chose to the NodeFence's status.
//! 3. `plan/active.rs` checks each stored block, and `plan/network_fence.rs` creates what it lacks.
//!
//! Where blocks cannot make the taint safe, `plan/power_off.rs` powers the machine off through its
//! BMC. `power/check.rs` checks the BMCs beforehand, and `remediation/` serves medik8s.

mod apply;
mod ceph;
mod command;
mod controller;
mod descriptor;
mod flags;
mod lister;
mod metrics;
mod network_fence;
mod node_facts;
mod observe;
mod own_addresses;
mod plan;
mod power;
mod reasons;
mod remediation;
mod step;

use std::net::IpAddr;
use std::sync::Arc;

use holdkeeper_runtime::Manager;

pub use self::command::Command;
pub use self::descriptor::FencingArea;
pub use self::flags::FLAGS;
pub use self::metrics::METRICS;

/// The options that fencing adds to `holdkeeper run`.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Fencing")]
pub struct Options {
    /// Addresses that Holdkeeper depends on besides its own interfaces', such as its node's. None is ever blocked whole, and a node that has one is not powered off
    #[arg(
        long,
        env = "HOLDKEEPER_FENCING_OWN_ADDRESSES",
        value_delimiter = ',',
        value_parser = holdkeeper_api::fencing::parse_host,
        value_name = "IP"
    )]
    fencing_own_addresses: Vec<IpAddr>,
    /// Ignored. It was released, so it is still accepted
    #[arg(long, hide = true)]
    fencing_read_ahead: Option<String>,
}

/// Adds the fencing controller to `manager`.
pub fn install(manager: &mut Manager, options: Options) {
    let mut own = own_addresses::of_interfaces();
    own.extend(options.fencing_own_addresses);
    let redfish = Arc::new(power::redfish::Redfish::default());
    manager.control(controller::Fencing::new(
        own,
        redfish.clone(),
        manager.reader(),
    ));
    manager.control(power::check::PowerChecks::new(redfish));
    manager.control(remediation::controller::Remediations);
    manager.control(remediation::template::Templates);
}

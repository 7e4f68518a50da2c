//! The planner, run against a model of the cluster and of Ceph's blocklist.

mod addresses;
mod blocklist;
mod bmc;
mod guards;
mod network_fence;
mod power;
mod power_properties;
mod properties;
mod release;
mod remediation;
mod timer;
mod triggers;
mod watchers;
mod world;

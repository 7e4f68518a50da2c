//! Runs the real `holdkeeper` binary against a real Kubernetes control plane.
//!
//! ```text
//! scenario ──────────────► Api ──► kube-apiserver ◄── controller manager, scheduler
//!    │                               ▲      ▲
//!    └─► Holdkeeper ──► Proxy ───────┘      └── simulated kubelets, CSI driver and stand-ins
//! ```
//!
//! A scenario is a plain `#[test]` that starts with [`Cluster::start`]. Calls block, objects are
//! JSON values, and a call that fails panics with its cause. `docs/testing.md` is the guide.

mod api;
mod bmc;
mod ceph;
mod cluster;
mod containers;
mod crash;
pub mod fixtures;
mod history;
mod holdkeeper;
pub mod lab;
mod metrics;
mod object;
mod plane;
mod process;
mod prometheus;
mod proxy;
mod simulation;
pub mod tenants;
mod tools;
mod transport;
mod usage;
mod wait;

pub use api::{Api, Change, Refusal};
pub use bmc::{Bmc, BmcCall, BmcFault, Sushy};
pub use ceph::CephCluster;
pub use cluster::{CONTROLLER_NAMESPACE, Cluster, VELERO_NAMESPACE};
pub use containers::Containers;
pub use crash::{CrashTest, Tried, crash_test};
pub use history::{History, State};
pub use holdkeeper::{Holdkeeper, Launch};
pub use metrics::Metrics;
pub use object::{Manifest, Object, bytes, now};
pub use plane::Rig;
pub use process::{Cleanup, Output, Process, Signal, free_port, scratch_dir};
pub use prometheus::Prometheus;
pub use proxy::{Fault, Proxy, Request, Requests};
pub use serde_json::{Value, json};
pub use simulation::{
    CephCsi, CsiAddons, CsiCall, CsiDriver, Destroyed, Expansion, GrpcCode, Kubelets, Mount, Node,
    Snapshotter, Stage, StandIn, StorageSystem,
};
pub use tools::{allocator_settings, find_tool, holdkeeper_binary, setting, skip, tool, workspace};
pub use transport::post_over_tls;
pub use usage::{KubeletReply, KubeletServer, Usage};
pub use wait::{Outcome, eventually, eventually_eq, eventually_within};

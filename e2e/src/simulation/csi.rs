//! A CSI driver with its sidecars: it provisions, attaches, expands and modifies for every StorageClass.

mod attacher;
mod claim;
mod code;
mod file_system;
mod modifier;
mod provisioner;
mod queue;
mod reclaimer;
mod resizer;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use self::code::RpcError;
pub use self::code::{CsiCall, GrpcCode};
pub(super) use self::file_system::grow_file_system;
use super::ledger::Ledger;
use super::mirror::Mirror;
use super::{Backend, Controls};
use crate::cluster::Cluster;
use crate::object::{Object, bytes};

/// When a file system follows its grown volume.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expansion {
    /// Soon, if a running pod mounts it. An unmounted claim stays in `FileSystemResizePending`.
    #[default]
    Online,
    /// Only when a pod that mounts it starts. Until then the driver answers `FailedPrecondition`.
    OnMount,
    /// At once, as for a shared file system, whether mounted or not.
    ControllerOnly,
}

pub(super) struct Settings {
    pub(super) ledger: Arc<Ledger>,
    zonal: bool,
    granularity: Option<u128>,
    detaching_held: bool,
    expansion: Expansion,
    max_size: Option<u128>,
    paused: HashSet<String>,
    failing: HashMap<CsiCall, GrpcCode>,
    provisioner: RefCell<provisioner::Memory>,
    resizer: RefCell<resizer::Memory>,
    file_systems: RefCell<file_system::Attempts>,
}

impl Settings {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            ledger: Arc::new(Ledger::new(backend)),
            zonal: false,
            granularity: None,
            detaching_held: false,
            expansion: Expansion::default(),
            max_size: None,
            paused: HashSet::new(),
            failing: HashMap::new(),
            provisioner: RefCell::default(),
            resizer: RefCell::default(),
            file_systems: RefCell::default(),
        }
    }

    /// Fails if the scenario has made this call fail.
    fn answer(&self, call: CsiCall) -> Result<(), RpcError> {
        match self.failing.get(&call) {
            Some(&code) => Err(RpcError::new(code, "the storage system is out of order")),
            None => Ok(()),
        }
    }

    fn is_paused(&self, claim: &Value) -> bool {
        self.paused.contains(claim.name()) || self.paused.contains("*")
    }
}

/// Steers the simulated CSI driver.
pub struct CsiDriver(Controls);

impl Cluster {
    /// The driver behind every StorageClass.
    pub fn csi(&self) -> CsiDriver {
        CsiDriver(self.simulation.controls.clone())
    }
}

impl CsiDriver {
    pub(super) fn ledger(&self) -> Arc<Ledger> {
        self.0.world.lock().csi.ledger.clone()
    }

    /// Ties each new volume, and its snapshots, to one zone: that of the claim's selected node, if it
    /// has one. Nodes need the label [`ZONE_LABEL`](crate::fixtures::ZONE_LABEL).
    pub fn keep_to_zones(&self) {
        self.0.change(|world| world.csi.zonal = true);
    }

    /// Makes each new volume a whole multiple of `unit`, such as `1Gi`.
    pub fn round_sizes_up(&self, unit: &str) {
        self.0
            .change(|world| world.csi.granularity = Some(bytes(unit)));
    }

    /// Chooses when file systems grow.
    pub fn set_expansion(&self, expansion: Expansion) {
        self.0.change(|world| world.csi.expansion = expansion);
    }

    /// Answers every such call with `code`.
    pub fn fail(&self, call: CsiCall, code: GrpcCode) {
        self.0.change(|world| world.csi.failing.insert(call, code));
    }

    /// Lets such calls succeed again. Their callers find out at their next retry.
    pub fn mend(&self, call: CsiCall) {
        self.0.change(|world| world.csi.failing.remove(&call));
    }

    /// Restarts the resizer, which then looks at every claim again.
    pub fn restart_resizer(&self) {
        self.0.change(|world| world.csi.resizer.take());
    }

    /// Answers an expansion beyond `size` with `OutOfRange`.
    pub fn set_max_size(&self, size: &str) {
        self.0
            .change(|world| world.csi.max_size = Some(bytes(size)));
    }

    /// Leaves a claim alone, or all for `"*"`: it is not provisioned, expanded or modified, and the
    /// scenario can write its status.
    pub fn pause(&self, claim: &str) {
        self.0
            .change(|world| world.csi.paused.insert(claim.to_owned()));
    }

    /// Ends the pause that was made under this name.
    pub fn resume(&self, claim: &str) {
        self.0.change(|world| world.csi.paused.remove(claim));
    }
}

pub(super) fn pass(mirror: &mut Mirror, settings: &Settings) {
    provisioner::pass(mirror, settings);
    reclaimer::pass(mirror, settings);
    resizer::pass(mirror, settings);
    attacher::pass(mirror, settings);
}

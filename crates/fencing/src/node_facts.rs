//! The fields of a Node that fencing decisions depend on.

use holdkeeper_api::fencing::OWN_TAINT_VALUE;
use holdkeeper_api::k8s::{Node, OUT_OF_SERVICE, Taint};
use holdkeeper_api::{Text, Uid};

/// What a step compares with a live read of the Node. If they differ, the step is not applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    pub uid: Uid,
    pub boot_id: Text,
    pub ready: bool,
    pub taint: Tainted,
}

/// Who has set the out-of-service taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tainted {
    No,
    ByUs,
    /// Someone else has, whether or not Holdkeeper has too.
    ByOthers,
}

impl NodeFacts {
    pub fn of(node: &Node) -> Self {
        let mut taints = node.taints.iter();
        let taint = if taints.any(|taint| taint.key == OUT_OF_SERVICE && !is_own_taint(taint)) {
            Tainted::ByOthers
        } else if node.taint(OUT_OF_SERVICE).is_some() {
            Tainted::ByUs
        } else {
            Tainted::No
        };
        Self {
            uid: node.meta.uid.clone(),
            boot_id: node.boot_id.clone(),
            ready: node.is_ready(),
            taint,
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.ready && self.taint == Tainted::No
    }

    /// Whether the boot ID differs from `boot_id`. False if either is unknown.
    pub fn has_rebooted_since(&self, boot_id: &str) -> bool {
        !boot_id.is_empty() && !self.boot_id.is_empty() && self.boot_id != boot_id
    }
}

/// Whether `taint` is an out-of-service taint that Holdkeeper set.
pub fn is_own_taint(taint: &Taint) -> bool {
    taint.key == OUT_OF_SERVICE && taint.value == OWN_TAINT_VALUE
}

//! NodeFence, NodePower, the address records, and what is shared with csi-addons and medik8s.

pub mod medik8s;

mod block;
mod csi_addons;
mod entry;
mod node_fence;
mod node_power;
mod power_record;
mod record;
mod remediation;

pub use block::{Block, BlockState, BlockedEntry, Route, Storage};
pub use csi_addons::{AddonsNode, Answer, Direction, NetworkFence, NetworkFenceClass};
pub use entry::Entry;
pub use node_fence::{
    FENCED_TAINT, FINALIZER, Fence, FenceDetails, FenceSpec, FenceTrigger, OWN_TAINT_VALUE, Phase,
    TRIGGER, crd,
};
pub use node_power::{NodePower, NodePowerDetails, NodePowerSpec, PowerOn, node_power_crd};
pub use power_record::{PowerMode, PowerRecord, PowerState};
pub use record::{AddressRecord, Exclusion, Knowledge, Sighting, Source};
pub use remediation::{
    FenceRemediation, FenceRemediationDetails, FenceRemediationSpec, FenceRemediationTemplate,
    FenceRemediationTemplateDetails, FenceRemediationTemplateSpec, RemediationTemplate,
    remediation_crds,
};

pub use crate::compat::{NodeFence, NodeFenceDetails, NodeFenceSpec, Trigger};
pub use crate::k8s::address::{
    AddressError, MAX_ADDRESSES, STORAGE_ADDRESSES, parse_host, parse_hosts,
};
pub use crate::k8s::secret_ref::SecretRef;

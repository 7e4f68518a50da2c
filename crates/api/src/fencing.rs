//! NodeFence, the address records behind it, and the kinds of csi-addons.

mod block;
mod csi_addons;
mod entry;
mod node_fence;
mod record;

pub use block::{Block, BlockState, BlockedEntry, Route, Storage};
pub use csi_addons::{AddonsNode, Answer, Direction, NetworkFence, NetworkFenceClass};
pub use entry::Entry;
pub use node_fence::{
    FENCED_TAINT, FINALIZER, NodeFence, NodeFenceDetails, NodeFenceSpec, OWN_TAINT_VALUE, Phase,
    TRIGGER, Trigger, crd,
};
pub use record::{AddressRecord, Exclusion, Knowledge, Sighting, Source};

pub use crate::k8s::address::{
    AddressError, MAX_ADDRESSES, STORAGE_ADDRESSES, parse_host, parse_hosts,
};
pub use crate::k8s::secret_ref::SecretRef;

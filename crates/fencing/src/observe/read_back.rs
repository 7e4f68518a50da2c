//! Reads Ceph's blocklist to verify a NetworkFence that csi-addons reports as done.

use std::collections::BTreeMap;

use futures::future::join_all;
use holdkeeper_api::Text;
use holdkeeper_api::fencing::{Answer, BlockState, Direction, Storage};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::NodeState;
use crate::ceph::{CephConnector, CephError, CephState};
use crate::flags;

/// A node, a driver and a cluster ID.
type FailureKey = [Text; 3];

/// Reads blocklists, and caches each failure for `fencing.verify-interval`. Otherwise a Ceph that
/// hangs would cost a timeout in every reconcile between csi-addons' answer and the taint.
#[derive(Default)]
pub struct BlocklistReader(Mutex<BTreeMap<FailureKey, (Instant, CephError)>>);

impl BlocklistReader {
    /// Sets `read_back` for each Ceph system that has a NetworkFence to verify.
    pub async fn read_all(&self, state: &mut NodeState, connector: CephConnector<'_>) {
        let seen = &*state;
        let readings = seen.systems.iter().map(|system| async move {
            let (node, storage) = (&seen.objects.name, &system.storage);
            if storage.is_ceph() && reports_success(seen, storage) {
                Some(self.read(node, storage, connector).await)
            } else {
                None
            }
        });
        let readings = join_all(readings).await;
        for (system, reading) in state.systems.iter_mut().zip(readings) {
            system.read_back = reading;
        }
    }

    async fn read(
        &self,
        node: &Text,
        storage: &Storage,
        connector: CephConnector<'_>,
    ) -> Result<CephState, CephError> {
        let key = [node, &storage.driver, &storage.cluster_id].map(Text::clone);
        let interval = flags::duration(connector.flags, &flags::VERIFY_INTERVAL).0;
        self.0.lock().retain(|_, (at, _)| at.elapsed() < interval);
        if let Some((_, failure)) = self.0.lock().get(&key) {
            return Err(failure.clone());
        }
        let ceph = connector.read_back(storage).await;
        if let Err(failure @ CephError::Failed { .. }) = &ceph {
            let failure = (Instant::now(), failure.clone());
            self.0.lock().insert(key, failure);
        }
        ceph
    }
}

/// Whether a NetworkFence for `storage` reports success, in the direction that its fence needs now.
fn reports_success(state: &NodeState, storage: &Storage) -> bool {
    state.unreleased().any(|fence| {
        let blocks = fence.status.details.blocks.iter();
        blocks
            .filter(|block| block.storage.is(storage) && block.state != BlockState::Lifted)
            .filter_map(|block| state.network_fences.get(block.network_fence()?))
            .filter_map(|found| found.as_ref().ok()?.as_ref())
            .filter(|object| (object.direction() == Direction::Fenced) == fence.keeps_blocks())
            .any(|object| object.answer() == Answer::Done)
    })
}

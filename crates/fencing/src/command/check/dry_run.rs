//! Creates each kind of NetworkFence in a dry run, and checks whether Ceph could verify it.

use std::collections::BTreeMap;

use holdkeeper_api::fencing::{Block, Direction, NetworkFenceClass, Storage};
use holdkeeper_api::{Key, Reason, Text};
use holdkeeper_runtime::{ApiError, Client, Error, Write};

use crate::ceph::CephConnector;
use crate::lister::{ListedObjects, Lister};
use crate::network_fence::NewNetworkFence;
use crate::observe::NodeState;
use crate::plan::{BlockPlan, CEPHFS_NEEDS};
use crate::reasons;

/// The reason and message with which a NetworkFence would be refused, or would fail.
type Rejection = (Reason, String);

pub(super) struct DryRuns<'a> {
    client: &'a Client,
    lister: &'a ListedObjects,
    connector: CephConnector<'a>,
    /// By driver, cluster ID and class, so that each is tried once for all nodes.
    rejections: BTreeMap<(Text, Text, Option<Text>), Option<Rejection>>,
    /// Lines about a storage system rather than a node.
    pub footnotes: Vec<String>,
}

impl<'a> DryRuns<'a> {
    pub fn new(
        client: &'a Client,
        lister: &'a ListedObjects,
        connector: CephConnector<'a>,
    ) -> Self {
        Self {
            client,
            lister,
            connector,
            rejections: BTreeMap::new(),
            footnotes: Vec::new(),
        }
    }

    /// Turns each block whose NetworkFence would be refused into a gap.
    pub async fn check_blocks(
        &mut self,
        state: &NodeState,
        preview: &mut BlockPlan,
    ) -> Result<(), Error> {
        for block in std::mem::take(&mut preview.additions) {
            match self.rejection(&state.objects.name, &block).await? {
                Some((reason, message)) => {
                    let gap = reason.wait(state.objects.object_ref(), message);
                    preview.gaps.push(gap);
                }
                None => preview.additions.push(block),
            }
        }
        Ok(())
    }

    async fn rejection(&mut self, node: &Text, block: &Block) -> Result<Option<Rejection>, Error> {
        let Some(name) = block.network_fence() else {
            return Ok(None);
        };
        let request = NewNetworkFence {
            name: name.clone(),
            node: node.clone(),
            block: block.clone(),
            direction: Direction::Fenced,
            attempt: Text::default(),
        };
        let storage = &block.storage;
        let class = request.class().cloned();
        let id = (storage.driver.clone(), storage.cluster_id.clone(), class);
        if let Some(known) = self.rejections.get(&id) {
            return Ok(known.clone());
        }
        let rejection = self.dry_run(&request).await?;
        if rejection.is_none() && storage.is_ceph() {
            self.try_read_back(storage).await;
        }
        self.rejections.insert(id, rejection.clone());
        Ok(rejection)
    }

    async fn dry_run(&mut self, request: &NewNetworkFence) -> Result<Option<Rejection>, Error> {
        let storage = &request.block.storage;
        let created = request.create(self.client, self.lister, Write::dry_run);
        match created.await {
            Ok(names_class) if names_class && storage.is_ceph() => Ok(self.missing_secret(request)),
            Ok(_) => Ok(None),
            Err(Error::Api(error)) if is_unrelated_to_content(&error) => {
                let note = format!("Untried: a NetworkFence for {storage} may be refused");
                self.footnotes.extend([note, format!("    {error}")]);
                Ok(None)
            }
            Err(Error::Api(error)) => {
                let message = format!("a NetworkFence for {storage} would be refused: {error}");
                Ok(Some((reasons::NOT_ADMITTED, message)))
            }
            Err(error) => Err(error),
        }
    }

    /// Refuses a class without a Secret. csi-addons looks nowhere else, and ceph-csi needs one.
    fn missing_secret(&self, request: &NewNetworkFence) -> Option<Rejection> {
        let name = request.class()?;
        let class = self.lister.get(&Key::cluster(name.clone()));
        let has_secret = NetworkFenceClass::secret(&*class.ok()??).is_some();
        let message = format!("the NetworkFenceClass {name} names no Secret");
        (!has_secret).then_some((reasons::NO_CREDENTIALS, message))
    }

    /// Notes whether the blocklist can be read. This uses the caller's programs and rights, which
    /// may differ from Holdkeeper's.
    async fn try_read_back(&mut self, storage: &Storage) {
        let lines = match self.connector.read_back(storage).await {
            Ok(_) => [
                format!("ReadBack: a block in {storage} can be read back from Ceph"),
                "    Holdkeeper does so if its image has `ceph` and it may read the key.".into(),
            ],
            Err(error) => [
                format!("Unverified: a block in {storage} is not read back from Ceph"),
                format!("    As seen from here, {error}."),
            ],
        };
        let caveat = storage.is_cephfs().then(|| format!("    {CEPHFS_NEEDS}."));
        self.footnotes.extend(lines.into_iter().chain(caveat));
    }
}

/// Whether the request failed for the caller's RBAC or for being a dry run.
fn is_unrelated_to_content(error: &ApiError) -> bool {
    let causes = ["cannot create resource", "does not support dry run"];
    causes.iter().any(|cause| error.message.contains(cause))
}

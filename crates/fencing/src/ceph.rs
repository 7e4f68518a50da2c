//! The direct backend: Ceph, through its `ceph` and `rbd` programs.

mod credentials;
mod edit;
mod error;
mod output;
mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use holdkeeper_api::fencing::{Entry, Storage};
use holdkeeper_api::{Flags, Text};
use holdkeeper_runtime::Reader;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use self::credentials::Credentials;
pub use self::credentials::monitor_addresses;
pub use self::edit::{BlocklistEdit, LIFETIME, RANGE_LIFETIME};
pub use self::error::CephError;
pub use self::output::CephState;
use self::output::{ImageStatus, Managers, MetadataServers, OsdDump, Quorum, Session};
use crate::flags;

/// The longest timeout of a read-back. It is optional, and must leave most of the reconcile's
/// deadline to the steps.
const MAX_READ_BACK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RbdImage {
    pub pool: Text,
    pub namespace: Option<Text>,
    pub name: Text,
}

/// Credentials by driver and cluster ID. They are kept until a command fails, so that polling Ceph
/// sends no request to the API server.
#[derive(Default)]
pub struct CredentialCache(Mutex<BTreeMap<(Text, Text), Arc<Credentials>>>);

/// What is needed to reach any Ceph cluster.
#[derive(Clone, Copy)]
pub struct CephConnector<'a> {
    cache: &'a CredentialCache,
    pub live: &'a Reader,
    pub flags: &'a Flags,
}

impl<'a> CephConnector<'a> {
    pub fn new(cache: &'a CredentialCache, live: &'a Reader, flags: &'a Flags) -> Self {
        Self { cache, live, flags }
    }

    /// A client for the cluster behind `storage`.
    pub async fn open(self, storage: &Storage) -> Result<Ceph<'a>, CephError> {
        let id = (storage.driver.clone(), storage.cluster_id.clone());
        let known = self.cache.0.lock().get(&id).cloned();
        let credentials = match known {
            Some(credentials) => credentials,
            None => Arc::new(Credentials::read(storage, self.live).await?),
        };
        self.cache.0.lock().insert(id.clone(), credentials.clone());
        Ok(Ceph {
            cache: self.cache,
            id,
            credentials,
            timeout: flags::duration(self.flags, &flags::TIMEOUT).0,
        })
    }

    /// Reads the blocklist, to verify a NetworkFence. If `ceph` is not on PATH, no Secret is read.
    pub async fn read_back(self, storage: &Storage) -> Result<CephState, CephError> {
        program::find("ceph")?;
        let mut ceph = self.open(storage).await?;
        ceph.timeout = ceph.timeout.min(MAX_READ_BACK_TIMEOUT);
        ceph.state().await
    }
}

/// A client for one Ceph cluster.
pub struct Ceph<'a> {
    cache: &'a CredentialCache,
    id: (Text, Text),
    credentials: Arc<Credentials>,
    timeout: Duration,
}

impl Ceph<'_> {
    /// The blocklist and the live OSDs.
    pub async fn state(&self) -> Result<CephState, CephError> {
        let dump: OsdDump = self.query("ceph", &["osd", "dump"]).await?;
        Ok(dump.into())
    }

    /// The same, with every other live daemon that the key may see.
    pub async fn state_with_daemons(&self) -> Result<CephState, CephError> {
        let (mut state, monitors, servers, managers) = tokio::try_join!(
            self.state(),
            self.query::<Quorum>("ceph", &["quorum_status"]),
            self.query_if_allowed::<MetadataServers>(&["fs", "dump"]),
            self.query_if_allowed::<Managers>(&["mgr", "dump"]),
        )?;
        let others = monitors.daemons().chain(servers.daemons());
        state.daemons.extend(others.chain(managers.daemons()));
        Ok(state)
    }

    /// Makes the edits in order, and stops at the first that fails.
    pub async fn edit(&self, edits: &[BlocklistEdit]) -> Result<(), CephError> {
        for edit in edits {
            let line = format!("osd blocklist {}", edit.command());
            let command: Vec<_> = line.split(' ').collect();
            self.run("ceph", &command).await?;
        }
        Ok(())
    }

    /// Checks that the key may edit the blocklist. It removes a client that cannot exist, whose
    /// address is reserved for documentation.
    pub async fn check_caps(&self) -> Result<(), CephError> {
        if !self.credentials.may_block.load(Ordering::Relaxed) {
            let nobody = Entry {
                address: [192, 0, 2, 0].into(),
                nonce: Some(1),
            };
            self.edit(&[BlocklistEdit::Remove(nobody)]).await?;
            self.credentials.may_block.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The clients that watch `image`.
    pub async fn watchers(&self, image: &RbdImage) -> Result<BTreeSet<Entry>, CephError> {
        let namespace = image.namespace.as_ref();
        let namespace = namespace.unwrap_or(&self.credentials.rados_namespace);
        let pool = format!("--pool={}", image.pool);
        let name = format!("--image={}", image.name);
        let namespace = (!namespace.is_empty()).then(|| format!("--namespace={namespace}"));
        let mut command = vec!["status", &pool, &name];
        command.extend(namespace.as_deref());
        Ok(self.query::<ImageStatus>("rbd", &command).await?.clients())
    }

    /// The CephFS clients that give exactly one of these host names.
    pub async fn sessions(
        &self,
        file_system: &str,
        hostnames: &BTreeSet<&str>,
    ) -> Result<BTreeSet<Entry>, CephError> {
        let server = format!("mds.{file_system}:0");
        // Ceph 16 refuses a filter here.
        let command = ["tell", &server, "session", "ls"];
        let sessions: Vec<Session> = self.query("ceph", &command).await?;
        let clients = sessions.iter().map(|session| session.client_on(hostnames));
        Ok(clients.flatten().collect())
    }

    async fn query<T: DeserializeOwned>(
        &self,
        program: &'static str,
        command: &[&str],
    ) -> Result<T, CephError> {
        let output = self.run(program, command).await?;
        program::decode(program, command, &output)
    }

    /// Runs a query, and returns the default if it is denied. The keys that ceph-csi uses for RBD
    /// may not read the maps of managers or metadata servers.
    async fn query_if_allowed<T: DeserializeOwned + Default>(
        &self,
        command: &[&str],
    ) -> Result<T, CephError> {
        match program::run("ceph", command, &self.credentials, self.timeout).await {
            Ok(output) => program::decode("ceph", command, &output),
            Err(CephError::Denied { .. }) => Ok(T::default()),
            Err(error) => Err(error),
        }
    }

    async fn run(&self, program: &'static str, command: &[&str]) -> Result<Vec<u8>, CephError> {
        let output = program::run(program, command, &self.credentials, self.timeout).await;
        // Read the credentials again: the key may have been rotated, or the monitors moved.
        output.inspect_err(|_| drop(self.cache.0.lock().remove(&self.id)))
    }
}

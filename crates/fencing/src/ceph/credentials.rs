//! Finds a Ceph cluster's monitors and a key. Secrets and ConfigMaps are read by name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;
use holdkeeper_api::fencing::{SecretRef, Storage};
use holdkeeper_api::{Key, Kind, Text, k8s};
use holdkeeper_runtime::Reader;
use serde::Deserialize;

use super::error::CephError;
use super::output::host_of;

/// The ConfigMap and key of ceph-csi's cluster list, in its own charts and in Rook.
const CONFIGS: [(&str, &str); 2] = [
    ("ceph-csi-config", "config.json"),
    ("rook-ceph-csi-config", "csi-cluster-config-json"),
];

/// What is needed to connect to a cluster. It is not `Debug`, because it holds a key.
pub(super) struct Credentials {
    pub monitors: Vec<String>,
    pub user: String,
    pub key: String,
    pub rados_namespace: Text,
    /// Set once the key has been seen to edit the blocklist.
    pub may_block: AtomicBool,
}

/// The `data` of a Secret or a ConfigMap.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    data: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClusterConfig {
    #[serde(rename = "clusterID")]
    cluster_id: Text,
    monitors: Vec<String>,
    rbd: RbdConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RbdConfig {
    rados_namespace: Text,
}

impl Credentials {
    /// Takes the Secret `holdkeeper-ceph-<clusterID>` in the controller's namespace, or else the
    /// driver's own.
    pub async fn read(storage: &Storage, live: &Reader) -> Result<Self, CephError> {
        let name = format!("holdkeeper-ceph-{}", storage.cluster_id.to_lowercase());
        let own = Key::new(live.own_namespace(), name);
        let places = std::iter::once(own).chain(storage.secret.as_ref().map(SecretRef::key));
        let mut misses = Vec::new();
        for place in places {
            match read(live, &k8s::SECRET, &place).await {
                Ok(secret) => {
                    let config = config(storage, live).await.unwrap_or_default();
                    return Self::new(&secret, config).map_err(|cause| {
                        CephError::NoAccess(format!("the Secret {place} {cause}"))
                    });
                }
                Err(cause) => misses.push(format!("the Secret {place} {cause}")),
            }
        }
        Err(CephError::NoAccess(misses.join(", and ")))
    }

    fn new(secret: &Data, config: ClusterConfig) -> Result<Self, &'static str> {
        let field = |name: &str| {
            let bytes = STANDARD.decode(secret.data.get(name)?).ok()?;
            let text = String::from_utf8(bytes).ok()?.trim().to_owned();
            Some(text).filter(|text| !text.is_empty())
        };
        let pair = |id, key| field(id).zip(field(key));
        let (user, key) = pair("userID", "userKey")
            .or_else(|| pair("adminID", "adminKey"))
            .ok_or("has no userID and userKey")?;
        // Checked here, because Ceph would print an invalid key in its error.
        STANDARD
            .decode(&key)
            .map_err(|_| "holds something that is not a Ceph key")?;
        let monitors = field("monitors").map_or(config.monitors, |listed| {
            let words = listed.split(|c: char| c == ',' || c.is_whitespace());
            words.filter(|w| !w.is_empty()).map(Into::into).collect()
        });
        if monitors.is_empty() {
            return Err("has no monitors, and no readable config of ceph-csi lists any");
        }
        Ok(Self {
            monitors,
            user: user.strip_prefix("client.").unwrap_or(&user).to_owned(),
            key,
            rados_namespace: config.rbd.rados_namespace,
            may_block: AtomicBool::new(false),
        })
    }
}

/// The monitors that ceph-csi's config lists by address, if it can be read.
pub async fn monitor_addresses(storage: &Storage, live: &Reader) -> BTreeSet<IpAddr> {
    let monitors = config(storage, live).await.unwrap_or_default().monitors;
    monitors.iter().filter_map(|text| host_of(text)).collect()
}

/// The cluster's entry in ceph-csi's config. It reads the ConfigMaps in the namespace of the
/// driver's Secret, and a copy in the controller's namespace, concurrently.
async fn config(storage: &Storage, live: &Reader) -> Option<ClusterConfig> {
    let place = |namespace: &str, (name, field): (&str, _)| (Key::new(namespace, name), field);
    let secrets = storage.secret.iter();
    let beside = secrets.flat_map(|secret| CONFIGS.map(|config| place(&secret.namespace, config)));
    let copy = place(live.own_namespace(), CONFIGS[0]);
    let places: Vec<(Key, &str)> = beside.chain([copy]).collect();
    let lookups = places.iter().map(|(key, field)| async move {
        let map = read(live, &k8s::CONFIG_MAP, key).await.ok()?;
        serde_json::from_str::<Vec<ClusterConfig>>(map.data.get(*field)?).ok()
    });
    let mut clusters = join_all(lookups).await.into_iter().flatten().flatten();
    clusters.find(|cluster| cluster.cluster_id == storage.cluster_id)
}

async fn read(live: &Reader, kind: &Kind, key: &Key) -> Result<Data, &'static str> {
    match live.get_as(kind, key).await {
        Ok(found) => found.ok_or("does not exist"),
        Err(error) if error.code() == Some(403) => Err("may not be read by Holdkeeper"),
        Err(_) => Err("cannot be read"),
    }
}

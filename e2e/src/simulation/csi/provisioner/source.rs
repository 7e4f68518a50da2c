//! The VolumeSnapshot that a claim is filled from: its checks, and the finalizer on it.

use serde_json::{Value, json};

use crate::object::{Object, bytes};
use crate::simulation::mirror::{CLAIM, Mirror};

/// On a VolumeSnapshot, while a volume is being made from it.
const PROTECTION: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";
const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";

/// A VolumeSnapshot, by name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Source {
    namespace: String,
    name: String,
}

impl Source {
    pub(super) fn of(claim: &Value) -> Option<Self> {
        let source = &claim["spec"]["dataSource"];
        (source["kind"] == "VolumeSnapshot").then(|| Self {
            namespace: claim.namespace().to_owned(),
            name: source.text("/name").to_owned(),
        })
    }

    /// The driver's handle of the snapshot, or why `claim` cannot be filled from it.
    pub(super) fn handle(
        &self,
        mirror: &Mirror,
        claim: &Value,
        driver: &str,
    ) -> Result<String, String> {
        let (name, api) = (&self.name, mirror.api());
        let read = |path: String| api.request("GET", &path, &Value::Null);
        let snapshot = read(self.path(mirror))
            .map_err(|refusal| format!("cannot read snapshot {name}: {refusal}"))?;
        // A call that began before the deletion is seen through.
        if snapshot.is_terminating() && !is_protected(&snapshot) {
            return Err(format!("snapshot {name} is being deleted"));
        }
        let content = snapshot["status"]["boundVolumeSnapshotContentName"]
            .as_str()
            .and_then(|content| read(api.path(&format!("volumesnapshotcontent/{content}"))).ok())
            .filter(|content| content.text("/spec/volumeSnapshotRef/uid") == snapshot.uid())
            .ok_or_else(|| format!("snapshot {name} is not bound"))?;
        if content["spec"]["driver"] != driver {
            return Err(format!("snapshot {name} belongs to another CSI driver"));
        }
        let handle = content["status"]["snapshotHandle"].as_str();
        let handle = handle
            .filter(|_| snapshot["status"]["readyToUse"] == true)
            .ok_or_else(|| format!("snapshot {name} is not Ready"))?;
        let requested = bytes(claim.text("/spec/resources/requests/storage"));
        let size = bytes(snapshot.text("/status/restoreSize"));
        if requested < size {
            return Err(format!(
                "the request {requested} is less than the size {size} of snapshot {name}"
            ));
        }
        let mode = &content["spec"]["sourceVolumeMode"];
        if mode.is_string()
            && *mode != claim["spec"]["volumeMode"]
            && content.annotation(ALLOW_MODE_CHANGE) != Some("true")
        {
            return Err(format!("snapshot {name} has another volume mode"));
        }
        Ok(handle.to_owned())
    }

    /// Whether a claim that is not yet bound names it.
    pub(super) fn is_awaited(&self, mirror: &Mirror) -> bool {
        mirror.all(CLAIM).iter().any(|claim| {
            claim["status"]["phase"] == "Pending" && Self::of(claim).as_ref() == Some(self)
        })
    }

    /// Adds or removes the finalizer. Returns whether that is done; if not, another pass follows.
    pub(super) fn protect(&self, mirror: &mut Mirror, wanted: bool) -> bool {
        let (api, path) = (mirror.api(), self.path(mirror));
        let written = api.request("GET", &path, &Value::Null).and_then(|current| {
            if is_protected(&current) == wanted {
                return Ok(current);
            }
            let mut finalizers = current.items("/metadata/finalizers").to_vec();
            finalizers.retain(|finalizer| finalizer != PROTECTION);
            finalizers.extend(wanted.then(|| PROTECTION.into()));
            let version = &current["metadata"]["resourceVersion"];
            let metadata = json!({"resourceVersion": version, "finalizers": finalizers});
            api.request("PATCH", &path, &json!({"metadata": metadata}))
        });
        let done = written.map_or_else(|refusal| refusal.code == 404 && !wanted, |_| true);
        mirror.wants_retry |= !done;
        done
    }

    fn path(&self, mirror: &Mirror) -> String {
        let api = mirror.api().within(&self.namespace);
        api.path(&format!("volumesnapshot/{}", self.name))
    }
}

fn is_protected(snapshot: &Value) -> bool {
    let mut finalizers = snapshot.items("/metadata/finalizers").iter();
    finalizers.any(|finalizer| finalizer == PROTECTION)
}

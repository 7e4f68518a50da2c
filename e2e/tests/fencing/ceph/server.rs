//! One small Ceph cluster, which all scenarios share. Each has addresses and volumes of its own.

use std::ops::Deref;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use holdkeeper_e2e::{CephCluster, find_tool, skip};

use super::host::Host;

/// Debian's bindings are installed for this interpreter only.
pub const PYTHON: &str = "/usr/bin/python3";

/// The caps that `docs/fencing-backends.md` asks for.
pub const FENCING_CAPS: [&str; 6] = [
    "mon",
    r#"allow r, allow command "osd blocklist""#,
    "osd",
    "profile rbd-read-only",
    "mds",
    "allow *",
];

/// The cluster, on a host of its own.
pub struct Ceph {
    pub host: Host,
    pub cluster: Arc<CephCluster>,
}

impl Ceph {
    /// The cluster, or `None` if the scenario is to be skipped.
    pub fn shared() -> Option<&'static Self> {
        static CEPH: LazyLock<Result<Ceph, String>> =
            LazyLock::new(|| check_machine().map(|()| Ceph::start()));
        CEPH.as_ref().inspect_err(|why| skip("ceph", why)).ok()
    }

    fn start() -> Self {
        let host = Host::with_bridge();
        let cluster = Arc::new(CephCluster::start(&host.address, Some(&host.name)));
        Self { host, cluster }
    }
}

impl Deref for Ceph {
    type Target = CephCluster;

    fn deref(&self) -> &CephCluster {
        &self.cluster
    }
}

fn check_machine() -> Result<(), String> {
    for program in CephCluster::PROGRAMS.into_iter().chain(["ip"]) {
        find_tool(program).ok_or(format!("{program} is not installed"))?;
    }
    let succeeds = |program: &str, args: &[&str]| {
        let output = Command::new(program).args(args).output();
        output.is_ok_and(|output| output.status.success())
    };
    if !succeeds(PYTHON, &["-c", "import cephfs, rbd"]) {
        return Err("python3-cephfs or python3-rbd is not installed".into());
    }
    if !succeeds("unshare", &["--net", "--mount", "true"]) {
        return Err("making network namespaces needs root".into());
    }
    Ok(())
}

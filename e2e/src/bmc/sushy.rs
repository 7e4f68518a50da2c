//! sushy-tools, a real Redfish server. It always runs on loopback and with `--fake`: otherwise it
//! listens on every interface, and drives the host's virtual machines.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::certificate::Certificate;
use crate::process::{Process, free_port, scratch_dir};
use crate::tools::{find_tool, skip, workspace};
use crate::wait::eventually;

/// The user `admin`, with the bcrypt hash of [`Bmc::PASSWORD`](super::Bmc::PASSWORD).
const USERS: &str = "admin:$2b$04$8Xb2UhBw6CzxnzUdSTLai.8xz1cggT1vbjdIqAqJNkIUoYU/arFSy\n";

/// A running `sushy-emulator` with one system, which starts On. A change of power takes up to 11 s.
pub struct Sushy {
    port: u16,
    certificate: Certificate,
    process: Process,
    _dir: TempDir,
}

impl Sushy {
    /// Returns `None`, and says that the test is skipped, if sushy-tools is not installed.
    #[track_caller]
    pub fn start(uuid: &str) -> Option<Self> {
        let installed =
            Some(workspace().join(".tools/sushy/bin/sushy-emulator")).filter(|it| it.is_file());
        let Some(program) = installed.or_else(|| find_tool("sushy-emulator")) else {
            skip("sushy", "sushy-tools is not installed");
            return None;
        };
        let (dir, port) = (scratch_dir(), free_port());
        let certificate = Certificate::new(Ipv4Addr::LOCALHOST);
        let path = |name| dir.path().join(name);
        // The file is Python, of which these JSON values are a subset.
        let config = format!(
            "SUSHY_EMULATOR_FAKE_SYSTEMS = {}\nSUSHY_EMULATOR_STATE_DIR = {}\nSUSHY_EMULATOR_AUTH_FILE = {}\n",
            json!([{"uuid": uuid, "name": "machine", "power_state": "On", "nics": []}]),
            json!(path("state")),
            json!(path("users")),
        );
        for (name, content) in [
            ("config", config),
            ("users", USERS.to_owned()),
            ("tls.crt", certificate.0.cert.pem()),
            ("tls.key", certificate.0.signing_key.serialize_pem()),
        ] {
            fs::write(path(name), content).expect("write a file");
        }
        let mut command = Command::new(program);
        command.args(["--fake", "-i", "127.0.0.1", "-p", &port.to_string()]);
        for (option, name) in [
            ("--config", "config"),
            ("--ssl-certificate", "tls.crt"),
            ("--ssl-key", "tls.key"),
        ] {
            command.arg(option).arg(path(name));
        }
        let process = Process::spawn(&mut command);
        eventually("sushy-emulator listens", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map_err(|_| process.tail(20))
        });
        Some(Self {
            port,
            certificate,
            process,
            _dir: dir,
        })
    }

    /// Its URL, without a path.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Its certificate, which is its own authority, in PEM.
    pub fn authority(&self) -> String {
        self.certificate.0.cert.pem()
    }

    /// Its log, which has a line for each request.
    pub fn logs(&self) -> String {
        self.process.stderr()
    }
}

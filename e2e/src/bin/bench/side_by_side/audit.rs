//! The API server's audit log, which times and counts both programs' requests by one clock.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use holdkeeper_e2e::{CONTROLLER_NAMESPACE, Object, Value, json};
use jiff::Timestamp;

/// Who sent a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    Holdkeeper,
    Peer,
    Bench,
}

/// A request that has been answered, or a watch that has begun.
#[derive(Clone, Debug)]
pub struct Call {
    pub sender: Sender,
    /// With " (dry run)" added to one that stores nothing.
    pub verb: String,
    /// The plural, and any subresource after a slash.
    pub resource: String,
    pub name: String,
    pub succeeded: bool,
    /// Whether it asks for a later page of a list.
    pub continues: bool,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl Call {
    pub fn is(&self, sender: Sender, verb: &str, resource: &str) -> bool {
        self.succeeded && self.sender == sender && self.verb == verb && self.resource == resource
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// Whether it is anything but a watch or the election.
    pub fn is_work(&self) -> bool {
        self.verb != "watch" && (self.resource != "leases" || self.name != "holdkeeper")
    }
}

pub struct Audit {
    path: PathBuf,
    policy: PathBuf,
    log: BufReader<File>,
    line: String,
    calls: Vec<Call>,
}

impl Audit {
    pub fn new(dir: &Path) -> Self {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [
                {"level": "Metadata", "userGroups": [format!("system:serviceaccounts:{CONTROLLER_NAMESPACE}")]},
                {"level": "Metadata", "users": ["admin"], "verbs": ["update"], "resources": [{"resources": ["nodes"]}]},
            ],
        });
        let (path, policy_path) = (dir.join("audit.log"), dir.join("audit.json"));
        fs::write(&policy_path, policy.to_string()).expect("write the audit policy");
        fs::write(&path, "").expect("create the audit log");
        Self {
            log: BufReader::new(File::open(&path).expect("open the audit log")),
            path,
            policy: policy_path,
            line: String::new(),
            calls: Vec::new(),
        }
    }

    /// What makes the API server write this log.
    pub fn flags(&self) -> String {
        format!(
            "--audit-policy-file={} --audit-log-path={} --audit-log-maxsize=4096",
            self.policy.display(),
            self.path.display()
        )
    }

    /// The calls received from `start` on, in the order of their answers.
    pub fn since(&mut self, start: Timestamp) -> impl Iterator<Item = &Call> {
        while self.log.read_line(&mut self.line).expect("read the log") > 0 {
            if self.line.ends_with('\n') {
                self.calls.extend(parse(&std::mem::take(&mut self.line)));
            }
        }
        self.calls.iter().filter(move |call| call.received >= start)
    }

    /// What Holdkeeper has asked for from `start` on, besides watches and the election.
    pub fn work_since(&mut self, start: Timestamp) -> impl Iterator<Item = &Call> {
        self.since(start)
            .filter(|call| call.sender == Sender::Holdkeeper && call.is_work())
    }
}

fn parse(line: &str) -> Option<Call> {
    // A server that is killed may leave half a line.
    let event: Value = serde_json::from_str(line).ok()?;
    if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
        return None;
    }
    let sender = match event.text("/user/username").rsplit(':').next() {
        Some("holdkeeper") => Sender::Holdkeeper,
        Some("peer") => Sender::Peer,
        _ => Sender::Bench,
    };
    let dry_run = event.text("/requestURI").contains("dryRun=");
    let resource = event.text("/objectRef/resource");
    Some(Call {
        sender,
        verb: event.text("/verb").to_owned() + if dry_run { " (dry run)" } else { "" },
        resource: match event.text("/objectRef/subresource") {
            "" => resource.to_owned(),
            subresource => format!("{resource}/{subresource}"),
        },
        name: event.text("/objectRef/name").to_owned(),
        succeeded: event["responseStatus"]["code"].as_u64()? < 300,
        continues: event.text("/requestURI").contains("continue="),
        received: event.text("/requestReceivedTimestamp").parse().ok()?,
        answered: event.text("/stageTimestamp").parse().ok()?,
    })
}

//! What `holdkeeper backup coverage -A` costs, on a real API server.

use std::process::Command;
use std::time::Instant;

use holdkeeper_e2e::fixtures::RBD_DRIVER;
use holdkeeper_e2e::{
    Api, Object, Rig, Value, eventually, holdkeeper_binary, json, now, scratch_dir,
};
use jiff::Timestamp;

use crate::samples::{self, Sample};
use crate::shape::Shape;
use crate::side_by_side::audit::Audit;
use crate::stamp::{Token, uuid};
use crate::{median, note};

const RUNS: usize = 5;
/// How many objects Holdkeeper asks for at once.
const PAGE_SIZE: usize = 100;
/// The command lists these last.
const VOLUMES: &str = "persistentvolumes";

pub struct Figures {
    pub claims: usize,
    /// The median from the command's start to its exit.
    pub seconds: f64,
    /// Of one run.
    pub lists: usize,
    /// Of one run, with each page of a list.
    pub requests: usize,
}

/// Nine claims in ten have a snapshot. The others make the command read the volumes too.
pub fn run(shape: Shape) -> Figures {
    note(&format!("coverage of {} claims", shape.claims));
    let protected = shape.claims * 9 / 10;
    let dir = scratch_dir();
    let mut audit = Audit::new(dir.path());
    let mut rig = Rig::start();
    let samples = create_samples(rig.api(), shape, protected);
    rig.restart_api_server(&audit.flags(), |rig| {
        for sample in &samples {
            sample.multiply(rig);
        }
    });

    let kubeconfig = rig.holdkeeper_kubeconfig();
    let expected = json!({"Protected": protected, "Unprotected": shape.claims - protected});
    let timed_run = || {
        let mut command = Command::new(holdkeeper_binary());
        let args = ["backup", "coverage", "-A", "-o", "json", "--kubeconfig"];
        command.env_clear().args(args).arg(&kubeconfig);
        let started = Instant::now();
        // `Process` polls for the exit, which would add to the shorter time.
        let output = command.output().expect("run holdkeeper");
        let seconds = started.elapsed().as_secs_f64();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let counts = &report["counts"];
        (*counts == expected)
            .then_some(seconds)
            .ok_or_else(|| format!("{counts} {} {}", report["caveats"], report["error"]))
    };
    eventually("the API server has filled its caches", timed_run);
    let times = (1..RUNS).map(|_| timed_run().expect("the same answer"));
    let mut times: Vec<_> = times.collect();
    let start = Timestamp::now();
    times.push(timed_run().expect("the same answer"));

    // The log is written just after each answer.
    let calls = eventually("the last page is in the audit log", || {
        let calls: Vec<_> = audit.work_since(start).cloned().collect();
        let pages = calls.iter().filter(|it| it.resource == VOLUMES).count();
        (pages * PAGE_SIZE >= shape.claims).then_some(calls)
    });
    let lists = calls.iter().filter(|it| it.verb == "list" && !it.continues);
    Figures {
        claims: shape.claims,
        seconds: median(times),
        lists: lists.count(),
        requests: calls.len(),
    }
}

/// The namespaces, the claims, their volumes, and a snapshot of each of the first `protected`.
fn create_samples(api: &Api, shape: Shape, protected: usize) -> Vec<Sample> {
    api.create(json!({
        "apiVersion": "snapshot.storage.k8s.io/v1",
        "kind": "VolumeSnapshotClass",
        "metadata": {"name": "rbd"},
        "driver": RBD_DRIVER,
        "deletionPolicy": "Delete",
    }));
    let mut all = samples::create(api, shape);
    all.retain(|it| ["namespaces", "persistentvolumeclaims", VOLUMES].contains(&it.plural));
    let claim = all.iter().find(|it| it.plural == "persistentvolumeclaims");
    let Sample { object, tokens, .. } = claim.expect("a claim among the samples");
    let annotations =
        json!({"holdkeeper.dev/claim-uid": object.uid(), "holdkeeper.dev/slot": now()});
    let snapshot = json!({
        "apiVersion": "snapshot.storage.k8s.io/v1",
        "kind": "VolumeSnapshot",
        "metadata": {"namespace": object.namespace(), "name": object.name(), "annotations": annotations},
        "spec": {"source": {"persistentVolumeClaimName": object.name()}},
        "status": {"readyToUse": true, "creationTime": now(), "restoreSize": "10Gi"},
    });
    let (object, mut tokens) = (samples::create_with_status(api, &snapshot), tokens.clone());
    tokens.push(Token::new(object.uid(), |number| uuid("snapshots", number)));
    all.push(Sample {
        object,
        plural: "snapshot.storage.k8s.io/volumesnapshots",
        copies: protected,
        tokens,
    });
    all
}

//! Drills on an injected clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::{BackupSchedule, Verify, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Flags, Text, TimeSpan, View};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::job::{ClaimSets, CronJob};
use super::nodes::NODES_TRIED;
use super::record::{Drill, adopt};
use super::*;
use crate::catalog::tests::{annotated, catalog, hour, snapshot, with};

type Change = fn(&mut World);

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

/// A schedule with one run of the claims `a` and `b`, at 06:00 when a drill is due.
struct World {
    schedule: BackupSchedule,
    verify: Option<Verify>,
    snapshots: Vec<Value>,
    claims: Vec<Value>,
    job: Option<Value>,
    nodes: Vec<Text>,
    flags: [(&'static str, &'static str); 2],
    now: Timestamp,
}

impl World {
    fn new(cron_job: Option<&str>) -> Self {
        let metadata =
            json!({"namespace": "shop", "name": "db", "uid": "ours", "creationTimestamp": hour(0)});
        let spec = json!({"schedule": "@hourly", "snapshots": {"allClaims": true}});
        let claim = |name| json!({"metadata": {"name": name}, "status": {"phase": "Bound"}});
        Self {
            schedule: decode(&json!({"metadata": metadata, "spec": spec})),
            verify: decode(&json!({"schedule": "0 6 * * *", "cronJobName": cron_job})),
            snapshots: vec![snapshot("a", 1), snapshot("b", 1)],
            claims: vec![claim("a"), claim("b")],
            job: None,
            nodes: Vec::new(),
            flags: [("backups.restore", "true"), ("backups.enabled", "true")],
            now: hour(6),
        }
    }

    /// The same once the drill has created all that it needs.
    fn started(cron_job: Option<&str>) -> Self {
        let mut world = Self::new(cron_job);
        world.settle();
        world
    }

    fn plan(&self) -> DrillPlan {
        let mut claims: Vec<Arc<Claim>> = decode(&json!(self.claims));
        claims.sort_by(|a, b| a.name().cmp(b.name()));
        let pending = claims
            .iter()
            .filter(|it| is_copy(it) && !self.nodes.is_empty());
        let observed = ObservedDrill {
            catalog: Ok(catalog(&self.snapshots, &[])),
            job: Ok(self.job.as_ref().map(decode)),
            candidates: pending
                .map(|it| (it.name().into(), self.nodes.clone()))
                .collect::<BTreeMap<_, _>>(),
        };
        plan(&DrillInput {
            schedule: &self.schedule,
            verify: self.verify.as_ref().map(|verify| (verify, &observed)),
            claims: &claims,
            may_start: true,
            flags: &Flags::from(self.flags),
            now: self.now,
        })
    }

    fn record(&self) -> DrillRecord {
        DrillRecord::of(&self.schedule).unwrap()
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            let steps = self.plan().steps;
            if steps.is_empty() {
                return;
            }
            for step in steps {
                self.apply(step);
            }
        }
        panic!("the plans never converge");
    }

    fn apply(&mut self, step: DrillStep) {
        if let Some(record) = step.recorded(self.record()) {
            self.schedule.meta.annotations = [(keys::DRILL, record.encode())].into_iter().collect();
        }
        let named = |claim: &Value, name: &Text| claim["metadata"]["name"] == name.as_str();
        match step {
            DrillStep::CreateCopies(copies) => {
                let copies = copies.into_iter();
                self.claims
                    .extend(copies.map(|(name, copy)| with(copy, &["metadata", "name"], name)));
            }
            DrillStep::SelectNode { copy, tried, .. } => {
                let claim = self
                    .claims
                    .iter_mut()
                    .find(|it| named(it, &copy.key.name))
                    .unwrap();
                claim["metadata"]["annotations"] = json!({NODES_TRIED: tried.to_string()});
            }
            DrillStep::CreateJob { drill, .. } => {
                self.job = Some(cron_job(&["a"]).job(&self.schedule, &drill, &drill.mounted));
            }
            DrillStep::MarkVerified(_, time) => {
                for snapshot in &mut self.snapshots {
                    snapshot["metadata"]["annotations"][keys::VERIFIED] = json!(time);
                }
            }
            DrillStep::CleanUp(copies) => {
                self.job = None;
                self.claims
                    .retain(|claim| !copies.iter().any(|it| named(claim, &it.key.name)));
            }
            DrillStep::Begin { .. } | DrillStep::End(_) | DrillStep::Close => {}
        }
    }

    fn bind(&mut self) {
        for claim in &mut self.claims {
            claim["status"] = json!({"phase": "Bound"});
        }
    }

    fn end_job(&mut self, result: &str) {
        let condition = json!({"type": result, "status": "True", "reason": "BackoffLimitExceeded"});
        self.job.as_mut().unwrap()["status"] = json!({"conditions": [condition]});
    }

    fn reasons(&self) -> Vec<Text> {
        self.plan()
            .waits
            .iter()
            .map(|it| it.reason.clone())
            .collect()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(
            (self.claims.len(), &self.job, self.record().current),
            (2, &None, None)
        );
    }
}

fn cron_job_manifest(claims: &[&str]) -> Value {
    let volume = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let volumes: Vec<_> = claims
        .iter()
        .map(volume)
        .chain([json!({"emptyDir": {}})])
        .collect();
    let job = json!({"ttlSecondsAfterFinished": 0, "future": 1, "template": {"spec": {"volumes": volumes}}});
    json!({
        "metadata": {"annotations": {keys::VERIFIES: "other, DB "}},
        "spec": {"suspend": true, "jobTemplate": {"spec": job}},
    })
}

fn cron_job(claims: &[&str]) -> CronJob {
    decode(&cron_job_manifest(claims))
}

#[test]
fn a_drill_passes_only_once_every_copy_is_bound_and_its_job_is_complete() {
    for job_first in [true, false] {
        let mut world = World::started(Some("check"));
        assert_eq!((world.claims.len(), world.job.is_some()), (4, true));
        for is_jobs_turn in [job_first, !job_first] {
            assert_eq!(
                (world.reasons(), world.record().last),
                (vec!["Verifying".into()], None)
            );
            world.now = TimeSpan::from_secs(30).after(world.now);
            if is_jobs_turn {
                world.end_job("Complete");
            } else {
                world.bind();
            }
            world.settle();
        }
        world.assert_nothing_is_left();
        assert_eq!(world.record().last_passed, Some(world.now));
        assert_eq!(
            catalog(&world.snapshots, &[]).runs[0].verified(),
            Some(hour(6))
        );
        assert_eq!(
            (world.reasons(), world.plan().wake),
            (vec![], "2026-04-02T06:00:00Z".parse().ok())
        );
    }
}

#[test]
fn a_failed_drill_names_its_cause_marks_nothing_and_leaves_nothing() {
    let cases: [(Change, &str); 5] = [
        (|world| world.end_job("Failed"), "BackoffLimitExceeded"),
        (
            |world| world.now = hour(7),
            "after 1h, the copy of a is not bound",
        ),
        (
            |world| {
                world.bind();
                world.now = hour(7);
            },
            "has not finished",
        ),
        (|world| drop(world.snapshots.pop()), "only 1 of 2"),
        (|world| world.snapshots.clear(), "were deleted"),
    ];
    for (trouble, cause) in cases {
        let mut world = World::started(Some("check"));
        trouble(&mut world);
        world.settle();
        world.assert_nothing_is_left();
        let (record, waits) = (world.record(), world.plan().waits);
        assert!(
            waits[0].is(&reasons::FAILED) && waits[0].message.contains(cause),
            "{waits:?}"
        );
        assert_eq!(record.last_passed, None);
        assert!(!json!(world.snapshots).to_string().contains(keys::VERIFIED));
    }
}

#[test]
fn a_drill_that_cannot_go_on_is_called_off_without_a_result() {
    let changes: [Change; 4] = [
        |world| world.verify = None,
        |world| world.flags[0].1 = "false",
        |world| world.flags[1] = ("backups.dry-run", "true"),
        |world| world.flags[1].1 = "false",
    ];
    for change in changes {
        let mut world = World::started(Some("check"));
        change(&mut world);
        world.settle();
        world.assert_nothing_is_left();
        assert_eq!(world.record().last, None);
    }
}

#[test]
fn no_drill_starts_without_its_flag_a_valid_spec_and_a_complete_run() {
    let cases: [(Change, &[&str]); 7] = [
        (|world| world.flags[0].1 = "false", &["RestoreDisabled"]),
        (
            |world| world.verify = decode(&json!({"schedule": "soon"})),
            &["InvalidVerify"],
        ),
        (
            |world| world.verify = decode(&json!({"schedule": "@hourly", "timeout": "0s"})),
            &["InvalidVerify"],
        ),
        (|world| drop(world.snapshots.pop()), &["NothingToVerify"]),
        (|world| world.schedule.spec.suspend = true, &[]),
        (|world| world.now = hour(5), &[]),
        (
            |world| {
                world.schedule.meta.annotations =
                    [(keys::DRILL, r#"{"format":2}"#)].into_iter().collect();
            },
            &["UnknownRecord"],
        ),
    ];
    for (change, reasons) in cases {
        let mut world = World::new(None);
        change(&mut world);
        assert!(world.plan().steps.is_empty(), "{reasons:?}");
        assert_eq!(world.reasons(), reasons);
    }
}

#[test]
fn only_a_claim_with_both_the_label_and_the_owner_is_deleted() {
    let mut world = World::new(None);
    world.now = hour(5);
    let mut stray = json!({"metadata": {"name": "stray"}});
    adopt(&mut stray, &world.schedule);
    let lacking = |field| {
        with(
            with(stray.clone(), &["metadata", "name"], field),
            &["metadata", field],
            json!(null),
        )
    };
    let mut unowned = lacking("ownerReferences");
    unowned["metadata"]["ownerReferences"] = json!([]);
    let mut others = json!({"metadata": {"name": "others"}});
    let mut other = world.schedule.clone();
    other.meta.uid = "theirs".into();
    adopt(&mut others, &other);
    let kept = vec![lacking("labels"), unowned, others];
    world.claims = [kept.clone(), vec![stray]].concat();
    world.settle();
    assert_eq!(world.claims, kept);
}

#[test]
fn a_copy_has_the_recorded_class_unless_verify_names_another() {
    for (named, expected) in [(None, "kept"), (Some("scratch"), "scratch")] {
        let mut world = World::new(None);
        world.verify = decode(&json!({"schedule": "@hourly", "storageClassName": named}));
        let record =
            json!({"format": 1, "storageClassName": "kept", "accessModes": ["ReadWriteOnce"]});
        world.snapshots[0] = annotated(snapshot("a", 1), keys::CLAIM_SPEC, record.to_string());
        world.settle();
        assert_eq!(world.claims[2]["spec"]["storageClassName"], expected);
    }
}

#[test]
fn a_copied_schedule_inherits_no_drill() {
    let mut world = World::started(None);
    world.schedule.meta.uid = "copy".into();
    assert!(!is_open(&world.schedule));
}

#[test]
fn a_copy_tries_each_node_once() {
    let mut world = World::started(None);
    world.nodes = vec!["near".into(), "far".into()];
    for expected in ["near", "far"] {
        let steps = world.plan().steps;
        assert_eq!(steps.len(), 2);
        for step in steps {
            assert!(step.to_string().contains(expected), "{step}");
            world.apply(step);
        }
    }
    assert!(world.plan().steps.is_empty());
}

#[test]
fn a_cron_job_runs_only_if_it_consents_and_would_mount_no_live_claim() {
    let set = |names: &[&str]| names.iter().map(Text::new).collect::<BTreeSet<_>>();
    let claims = ClaimSets {
        backed_up: set(&["a", "b"]),
        selected: set(&["a", "b", "new"]),
    };
    let good = || cron_job_manifest(&["a", "tools"]);
    assert_eq!(
        decode::<CronJob>(&good()).check("db", &claims),
        Ok(set(&["a"]))
    );
    for (manifest, cause) in [
        (
            annotated(good(), keys::VERIFIES, "db-nightly"),
            "does not name db",
        ),
        (with(good(), &["metadata"], json!({})), "does not name db"),
        (with(good(), &["spec", "suspend"], false), "not suspended"),
        (cron_job_manifest(&["a", "new"]), "the live claim new"),
        (cron_job_manifest(&["tools"]), "check nothing"),
    ] {
        let error = decode::<CronJob>(&manifest)
            .check("db", &claims)
            .unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_job_mounts_the_copies_and_is_otherwise_its_template() {
    let world = World::started(Some("check"));
    let drill: Drill = world.record().current.unwrap();
    let job = cron_job(&["a", "tools"]).job(&world.schedule, &drill, &["a".into()].into());
    let copy = world.claims[2]["metadata"]["name"].as_str().unwrap();
    let mut expected = cron_job_manifest(&[copy, "tools"])["spec"]["jobTemplate"]["spec"].take();
    expected
        .as_object_mut()
        .unwrap()
        .remove("ttlSecondsAfterFinished");
    assert_eq!(job["spec"], expected);
}

//! Velero's own Schedules.

use std::sync::Arc;

use holdkeeper_api::Flags;
use holdkeeper_api::backups::velero::Schedule;
use holdkeeper_api::backups::{Backup, Progress, keys};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::world::{NOON, backup};
use super::{at, decode};
use crate::observe::ObservedVeleroSchedule;
use crate::plan::{ScheduleState, manifest, velero};
use crate::step::Step;

/// A Schedule that is served, and the Backups with its label.
struct VeleroWorld {
    schedule: Schedule,
    backups: Vec<Arc<Backup>>,
    new_backups: Progress,
    /// Whether the process dies before it writes the status.
    crashes: bool,
}

impl VeleroWorld {
    fn new(expression: &str) -> Self {
        let metadata =
            json!({"namespace": "velero", "name": "db", "uid": "ours", "creationTimestamp": NOON});
        Self {
            schedule: decode(json!({"metadata": metadata, "spec": {"schedule": expression}})),
            backups: Vec::new(),
            new_backups: Progress::Good,
            crashes: false,
        }
    }

    fn observe(&self) -> ObservedVeleroSchedule {
        ObservedVeleroSchedule {
            schedule: Arc::new(self.schedule.clone()),
            backups: Ok(self.backups.clone()),
        }
    }

    /// Carries out plans at one time of the first day, and returns the last timer.
    fn reconcile_at(&mut self, time: &str) -> Option<Timestamp> {
        let now = today(time);
        for _ in 0..5 {
            let plan = velero::plan(&self.observe(), &Flags::default(), now);
            if plan.steps.is_empty() {
                return plan.wake;
            }
            for step in plan.steps {
                match step {
                    Step::RunVeleroSchedule { backup: new, .. } => {
                        let stored = backup(
                            new.kind,
                            &new.key.name,
                            &new.manifest,
                            now,
                            self.new_backups,
                        );
                        self.backups.push(stored.into());
                    }
                    Step::PatchVeleroSchedule { .. } if self.crashes => return None,
                    Step::PatchVeleroSchedule {
                        status, skipped, ..
                    } => {
                        self.schedule.status = status;
                        if skipped {
                            self.schedule.spec.skip_immediately = Some(false);
                        }
                    }
                    other => panic!("a Velero Schedule must not {other}"),
                }
            }
        }
        panic!("the plans never converge")
    }

    fn names(&self) -> Vec<&str> {
        self.backups
            .iter()
            .map(|backup| backup.name().as_str())
            .collect()
    }
}

fn today(time: &str) -> Timestamp {
    at(&format!("2026-04-01T{time}Z"))
}

fn manifest_of(schedule: Value) -> Value {
    manifest::velero_backup(&decode(schedule), at(NOON), 0).manifest
}

#[test]
fn a_schedule_waits_for_its_first_slot_and_names_the_backup_after_it() {
    let mut world = VeleroWorld::new("@every 1h");
    assert_eq!(world.reconcile_at("12:00"), Some(today("13:00")));
    assert_eq!(world.schedule.status.phase.as_deref(), Some("Enabled"));
    assert_eq!(world.reconcile_at("13:07"), Some(today("14:00")));
    assert_eq!(world.names(), ["db-20260401130000"]);
    assert_eq!(world.schedule.status.last_backup, Some(today("13:00")));
}

#[test]
fn a_slot_that_velero_served_is_not_repeated() {
    let mut world = VeleroWorld::new("@hourly");
    world.schedule.status.last_backup = Some(today("13:00:42"));
    assert_eq!(world.reconcile_at("13:30"), Some(today("14:00")));
    assert!(world.backups.is_empty());
}

#[test]
fn a_backup_that_the_status_lacks_is_not_repeated() {
    let mut world = VeleroWorld::new("@hourly");
    world.crashes = true;
    world.reconcile_at("13:00");
    world.crashes = false;
    world.reconcile_at("13:20");
    assert_eq!(world.names(), ["db-20260401130000"]);
    assert_eq!(world.schedule.status.last_backup, Some(today("13:00")));
}

#[test]
fn a_run_is_postponed_behind_an_unfinished_backup_and_missed_slots_are_counted() {
    let mut world = VeleroWorld::new("@hourly");
    world.new_backups = Progress::Running;
    for time in ["13:00", "14:00", "15:00", "16:00"] {
        world.reconcile_at(time);
    }
    Arc::make_mut(&mut world.backups[0]).progress = Progress::Partial;
    world.reconcile_at("16:30");
    assert_eq!(world.names(), ["db-20260401130000", "db-20260401160000"]);
    let state = ScheduleState::of(&world.observe(), &Flags::default(), today("16:30"));
    assert_eq!(
        (state.missed_slots, state.next_run()),
        (2, Some(today("17:00")))
    );
}

#[test]
fn a_run_waits_four_hours_for_an_unfinished_backup() {
    let mut world = VeleroWorld::new("0 13,14 * * *");
    world.new_backups = Progress::Running;
    world.reconcile_at("13:00");
    assert_eq!(world.reconcile_at("14:00"), Some(today("17:00")));
    world.reconcile_at("17:00");
    assert_eq!(world.names(), ["db-20260401130000", "db-20260401140000"]);
}

#[test]
fn resuming_runs_the_missed_slot_unless_it_is_skipped() {
    for (skip, names) in [(None, &["db-20260401124500"][..]), (Some(true), &[])] {
        let mut world = VeleroWorld::new("45 * * * *");
        (
            world.schedule.spec.paused,
            world.schedule.spec.skip_immediately,
        ) = (true, skip);
        world.reconcile_at("12:43");
        assert_eq!(world.reconcile_at("12:45"), None);
        assert!(world.backups.is_empty());

        world.schedule.spec.paused = false;
        assert_eq!(world.reconcile_at("12:50"), Some(today("13:45")));
        assert_eq!(world.names(), names);
        assert_eq!(world.schedule.spec.skip_immediately, skip.map(|_| false));
        assert_eq!(
            world.schedule.status.last_skipped,
            skip.map(|_| today("12:50"))
        );
    }
}

#[test]
fn a_bad_expression_fails_validation_until_it_is_corrected() {
    for (expression, cause) in [
        ("0 0 30 2 *", "never fires"),
        ("", "found 0"),
        ("@every 5s", "min-interval"),
    ] {
        let mut world = VeleroWorld::new(expression);
        world.reconcile_at("15:00");
        let status = world.schedule.status.clone();
        assert_eq!(status.phase.as_deref(), Some("FailedValidation"));
        assert!(
            status.validation_errors.unwrap()[0].contains(cause),
            "{cause}"
        );

        world.schedule.spec.schedule = "@daily".into();
        world.reconcile_at("15:00");
        assert_eq!(world.schedule.status.phase.as_deref(), Some("Enabled"));
        assert_eq!(world.schedule.status.validation_errors, None);
        assert!(world.backups.is_empty());
    }
}

#[test]
fn a_backup_inherits_the_schedules_metadata_without_tracking_keys() {
    let metadata = json!({
        "name": "db",
        "uid": "ours",
        "labels": {"team": "a", "argocd.argoproj.io/instance": "x", "app.kubernetes.io/instance": "x"},
        "annotations": {"note": "b", "argocd.argoproj.io/tracking-id": "x"},
    });
    assert_eq!(
        manifest_of(json!({"metadata": metadata}))["metadata"],
        json!({
            "labels": {"team": "a", keys::SCHEDULE: "db", keys::VELERO_SCHEDULE: "db"},
            "annotations": {"note": "b", keys::SLOT: NOON, keys::VELERO_SCHEDULE_UID: "ours", keys::MISSED_SLOTS: "0"},
        })
    );

    let template = json!({"metadata": {"labels": {"own": "c"}}, "resourcePolicy": {"kind": "ConfigMap", "name": "p"}});
    let backup = manifest_of(json!({"metadata": metadata, "spec": {"template": template}}));
    assert_eq!(
        backup["metadata"]["labels"],
        json!({"own": "c", keys::SCHEDULE: "db", keys::VELERO_SCHEDULE: "db"})
    );
    assert_eq!(
        backup["spec"]["resourcePolicy"],
        json!({"kind": "configmap", "name": "p"})
    );
}

//! No namespace can hold up another's work, or make the process large. `make bench` has the times.

use std::time::{Duration, Instant};

use holdkeeper_e2e::tenants::{Neighbours, Work, long_selector, resource};
use holdkeeper_e2e::{Object, Requests, eventually, json};

#[test]
fn a_large_template_is_refused_and_costs_little() {
    let stage = Neighbours::start(0);
    let harm = stage.suffer(|| stage.add_large_templates());
    assert!(harm.growth < 64.0, "{harm:?}");
    stage
        .other
        .wait_blocked("backupschedule/a", "TemplateTooLarge");
}

#[test]
fn a_long_selector_is_refused_at_apply_and_a_stored_one_still_applies() {
    let stage = Neighbours::start(2);
    assert!(stage.accepts_selector(1000));
    let selector = json!({"claimSelector": long_selector(1001)});
    let schedule = json!({"schedule": "@daily", "snapshots": selector});
    for (kind, spec) in [
        ("VolumePolicy", selector),
        ("BackupSchedule", schedule),
        (
            "NodeUpdateGroup",
            json!({"nodeSelector": long_selector(1001)}),
        ),
    ] {
        let refusal = stage.other.try_create(resource(kind, "a", spec));
        let message = refusal.unwrap_err().message;
        assert!(message.contains("at most 1000 values"), "{message}");
    }

    let (crd, limit) = stage.lift_limit_on_selectors();
    stage.add_long_selectors(1, 100_000);
    stage.cluster.patch(crd, limit);
    eventually("the limit is back", || !stage.accepts_selector(1001));
    let (other, policy) = (&stage.other, "volumepolicy/p0");
    other.patch(policy, json!({"spec": {"claims": [{"size": "2Gi"}]}}));
    other.wait_field("pvc/c1", "/spec/resources/requests/storage", "2Gi");
    other.wait_blocked(policy, "SelectorTooLarge");
}

#[test]
fn a_namespace_whose_every_write_hangs_leaves_workers_for_another() {
    let stage = Neighbours::start(10);
    let proxy = stage.holdkeeper.proxy();
    let theirs = |plural| {
        Requests::writes()
            .resource(plural)
            .within(stage.other.namespace())
    };
    let growth = proxy.hold(theirs("persistentvolumeclaims"));
    let snapshots = proxy.hold(theirs("volumesnapshots"));
    stage.grow_claims(10, 1);
    stage.run_into_quota(70);
    growth.wait_hits(4);
    snapshots.wait_hits(32);

    let harm = stage.suffer(|| {});
    // The time after which a hung request would give its worker back.
    assert!((harm.recreation + harm.backup).as_secs() < 15, "{harm:?}");
}

#[test]
fn a_full_quota_is_tried_once_a_reconcile_and_ever_more_seldom() {
    let stage = Neighbours::start(20);
    stage.run_into_quota(1);
    let wait = stage
        .other
        .wait_blocked("backupschedule/s0", "RequestRefused");
    assert!(wait.text("/message").contains("quota"));
    let tries = eventually("it is tried four times", || {
        let creates = Requests::to("create", "volumesnapshots");
        Some(stage.holdkeeper.proxy().requests(creates)).filter(|tries| tries.len() >= 4)
    });
    assert!(tries.iter().all(|it| it.name == tries[0].name), "{tries:?}");
    assert!((tries[3].at - tries[0].at).as_millis() > 1500);
}

#[test]
fn the_changes_of_a_large_run_share_its_reconciles() {
    let stage = Neighbours::start(400);
    let (other, holdkeeper) = (&stage.other, &stage.holdkeeper);
    let reconciles = || {
        let backups = [("controller", "backups")];
        (holdkeeper.metrics()).count("controller_runtime_reconcile_total", &backups)
    };
    let spec =
        json!({"schedule": "@yearly", "runOnCreate": true, "snapshots": {"allClaims": true}});
    other.create(resource("BackupSchedule", "all", spec));
    let wait_created = |count| {
        let creates = Requests::to("create", "volumesnapshots");
        eventually("snapshots are created", || {
            holdkeeper.proxy().count(creates.clone()) >= count
        });
    };
    wait_created(20);
    let (start, before) = (Instant::now(), reconciles());
    wait_created(60);
    let (taken, pause) = (reconciles() - before, Duration::from_millis(150));
    let elapsed = start.elapsed();
    let fewest = pause * u32::try_from(taken.saturating_sub(2)).unwrap();
    assert!(elapsed >= fewest, "{taken} reconciles in {elapsed:?}");
}

#[test]
fn pruning_costs_no_more_for_each_schedule_among_many() {
    let [few, many] = [20, 60].map(|schedules| Work::Pruning.measure(schedules).bytes);
    assert!(many < 4 * few, "{many} against {few}");
}

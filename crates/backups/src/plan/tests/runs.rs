//! Runs, from their start to their result.

use std::sync::Arc;

use holdkeeper_api::backups::{Progress, RunResult};
use holdkeeper_api::{Labels, Reason, View};
use serde_json::{Value, json};

use super::at;
use super::world::{World, claim};

fn unready(world: &World) -> usize {
    world
        .backups
        .iter()
        .filter(|backup| backup.is_unfinished())
        .count()
}

fn limited(claims: usize, limit: usize) -> World {
    let spec =
        json!({"runOnCreate": true, "snapshots": {"allClaims": true, "maxConcurrent": limit}});
    World::new(spec).with_claims(claims).slow()
}

fn velero(policy: &str, timeout: &str) -> Value {
    json!({"velero": {"template": {}}, "concurrencyPolicy": policy, "runTimeout": timeout})
}

#[test]
fn a_due_run_waits_for_the_last_and_then_only_the_latest_starts() {
    let mut world = World::new(velero("Forbid", "1d")).slow();
    world.run_until("2026-04-01T18:30:00Z");
    assert_eq!(world.created.len(), 1);
    assert_eq!(world.status().next_run, Some(at("2026-04-01T14:00:00Z")));
    assert!(world.wait("EarlierRunUnfinished").is_some());

    world.finish_all(Progress::Good);
    assert_eq!(
        world.settle().slots(),
        ["2026-04-01T13:00:00Z", "2026-04-01T18:00:00Z"]
    );
    assert_eq!(world.status().missed_slots, 4);
}

#[test]
fn at_most_ten_backups_queue_while_velero_is_down() {
    for (policy, timeout, reason) in [
        ("Allow", "7d", "EarlierRunUnfinished"),
        ("Allow", "4h", "Backlog"),
        ("Forbid", "30m", "Backlog"),
    ] {
        let mut world = World::new(velero(policy, timeout)).slow();
        world.run_until("2026-04-03T12:30:00Z");
        assert_eq!(world.created.len(), 10, "{policy} {timeout}");
        assert!(world.wait(reason).is_some(), "{policy} {timeout}");
    }
}

#[test]
fn no_more_snapshots_are_unready_than_max_concurrent() {
    let mut world = limited(15, 3);
    for index in 0..15 {
        assert_eq!(unready(world.settle()), (15 - index).min(3));
        world.nth(index).progress = Progress::Good;
    }
    assert_eq!(
        world.settle().last_run().message,
        "15 of 15 backups are ready"
    );
}

#[test]
fn overlapping_runs_share_max_concurrent() {
    let spec =
        json!({"concurrencyPolicy": "Allow", "snapshots": {"allClaims": true, "maxConcurrent": 3}});
    let mut world = World::new(spec).with_claims(2).slow();
    world.run_until("2026-04-01T15:00:00Z");
    assert_eq!((world.status().runs.len(), unready(&world)), (3, 3));
}

#[test]
fn a_snapshot_with_an_error_blocks_no_other_and_fails_only_at_the_timeout() {
    let mut world = limited(3, 1);
    world.settle().nth(0).error = Some("out of space".into());
    world.new_backups = Progress::Good;
    assert_eq!(world.settle().created.len(), 3);
    assert!(
        world
            .wait("SnapshotError")
            .unwrap()
            .message
            .contains("out of space")
    );
    assert_eq!(
        world.run_until("2026-04-01T15:59:59Z").status().last_run,
        None
    );

    world.schedule.spec.suspend = true;
    let message = &world.run_until("2026-04-01T16:00:00Z").last_run().message;
    assert!(message.starts_with("1 of 3 backups failed"), "{message}");
    assert!(
        message.ends_with("claim c0000 was not ready within 4h: out of space"),
        "{message}"
    );
}

#[test]
fn a_backup_that_is_lost_fails_its_run_and_is_not_created_again() {
    type Fault = fn(&mut World);
    let faults: [(Fault, &str); 6] = [
        (|world| drop(world.backups.remove(0)), "was deleted"),
        (
            |world| world.nth(0).progress = Progress::Leaving,
            "was deleted",
        ),
        (
            |world| world.nth(0).meta.labels = Labels::default(),
            "has its name taken",
        ),
        (|world| world.nth(0).progress = Progress::Partial, "failed"),
        (|world| drop(world.claims.pop()), "the claim is gone"),
        (
            |world| Arc::make_mut(&mut world.claims[1]).meta.uid = "new".into(),
            "the claim is gone",
        ),
    ];
    for (fault, cause) in faults {
        let mut world = limited(2, 1);
        fault(world.settle());
        world.settle().finish_all(Progress::Good);
        let outcome = world.settle().last_run().clone();
        assert_eq!(outcome.result, RunResult::Failed, "{cause}");
        assert!(
            outcome.message.starts_with("1 of 2") && outcome.message.contains(cause),
            "{outcome:?}"
        );
        assert_eq!(
            world.created.len(),
            if cause.contains("claim") { 1 } else { 2 },
            "{cause}"
        );
    }
}

#[test]
fn a_claim_that_arrives_during_a_run_waits_for_the_next() {
    let mut world = limited(2, 1);
    world.settle().claims.push(claim("late", "Bound"));
    world.new_backups = Progress::Good;
    world.finish_all(Progress::Good);
    assert_eq!(world.settle().created.len(), 2);
    assert_eq!(world.run_until("2026-04-01T13:00:00Z").created.len(), 5);
}

#[test]
fn an_unreadable_claim_is_reported_and_blocks_no_other() {
    let mut world = limited(3, 1);
    let unreadable = world.settle().claims.remove(1);
    world.unreadable_claim = Some(Reason::UNREADABLE.wait(unreadable.object_ref(), "odd"));
    world.new_backups = Progress::Good;
    world.finish_all(Progress::Good);
    assert_eq!(world.settle().last_run().result, RunResult::Succeeded);
    assert_eq!(world.run_until("2026-04-01T13:00:00Z").created.len(), 5);
    assert!(world.wait("ObjectUnreadable").is_some());
}

#[test]
fn a_failure_is_reported_until_a_later_run_succeeds() {
    let mut world = World::new(velero("Allow", "4h")).slow();
    world.run_until("2026-04-01T14:00:00Z").nth(1).progress = Progress::Failed;
    world.settle().nth(0).progress = Progress::Good;
    world.run_until("2026-04-01T15:00:00Z");
    assert_eq!(world.last_run().result, RunResult::Failed);
    assert_eq!(
        world.status().last_success,
        Some(at("2026-04-01T13:00:00Z"))
    );
    assert!(world.wait("RunFailed").is_some());

    world.finish_all(Progress::Good);
    assert_eq!(world.settle().wait("RunFailed"), None);
}

#[test]
fn a_snapshot_that_was_created_late_has_its_runs_deadline() {
    let spec = json!({"schedule": "@yearly", "runOnCreate": true, "snapshots": {"allClaims": true, "maxConcurrent": 1}});
    let mut world = World::new(spec).with_claims(2).slow();
    world.settle().tick(3 * 3600);
    world.nth(0).progress = Progress::Good;
    // No process deletes or annotates it when the run ends, an hour after its creation.
    world.settle().tick(2 * 3600);
    world.schedule.status.details.runs.clear();
    let now = world.now;
    let late = world.nth(1);
    (late.progress, late.began) = (Progress::Good, Some(now));
    assert!(world.settle().wait("CutLate").is_some());
}

#[test]
fn a_flaw_that_only_the_run_detects_is_recorded_although_the_first_patch_fails() {
    let spec =
        json!({"schedule": "@yearly", "runOnCreate": true, "snapshots": {"allClaims": true}});
    let mut world = World::new(spec).slow();
    world.settle().tick(5);
    let now = world.now;
    let recreated = Arc::make_mut(&mut world.claims[0]);
    (recreated.meta.uid, recreated.meta.created) = ("another".into(), now.into());
    let snapshot = world.nth(0);
    (snapshot.progress, snapshot.began) = (Progress::Good, Some(now));

    let status = world.plan().reports[0].status(now);
    world.schedule.status = super::decode(json!(status));
    assert!(world.settle().wait("ClaimReplaced").is_some());
    assert_eq!(world.last_run().result, RunResult::Failed);
}

fn once() -> Value {
    json!({"schedule": "@yearly", "runOnCreate": true})
}

#[test]
fn ten_times_the_claims_cost_at_most_twelve_times_the_status_bytes() {
    for seconds_per_cut in [0, 131] {
        let [small, large] = [100, 1000].map(|claims| {
            let mut world = World::new(once()).with_claims(claims).slow();
            while world.settle().status().last_run.is_none() {
                world.tick(seconds_per_cut);
                world.finish_all(Progress::Good);
            }
            assert_eq!(world.last_run().result, RunResult::Succeeded);
            assert_eq!(world.created.len(), claims);
            world.status_bytes
        });
        assert!(large <= 12 * small, "{large} against {small}");
    }
}

#[test]
fn a_large_run_has_its_progress_written_periodically_and_on_a_failure() {
    let mut world = World::new(once()).with_claims(100).slow();
    world.settle().nth(0).progress = Progress::Good;
    assert_eq!(world.settle().status().runs[0].succeeded, 0);
    world.run_until("2026-04-01T12:00:10Z");
    assert_eq!(world.status().runs[0].succeeded, 1);

    world.nth(10).progress = Progress::Failed;
    assert_eq!(world.settle().status().runs[0].failed, 1);
}

#[test]
fn every_snapshot_of_a_held_request_is_held_and_has_the_size_of_the_whole_run() {
    let spec =
        json!({"snapshots": {"allClaims": true, "maxConcurrent": 1}, "retention": {"last": 1}});
    let mut world = World::new(spec).with_claims(3);
    for token in ["first+hold", "second", "third"] {
        world.request_run(token);
        world.settle().tick(1);
    }
    let kept = world.backups.iter().map(|backup| {
        let size = backup.meta.annotations.get("holdkeeper.dev/run-size");
        (backup.is_held(), size)
    });
    let expected = [[(true, Some("3")); 3], [(false, Some("3")); 3]].concat();
    assert_eq!(kept.collect::<Vec<_>>(), expected);
}

#[test]
fn a_run_leaves_out_the_scratch_claims_of_a_restore() {
    let mut world = World::new(json!({"runOnCreate": true})).with_claims(2);
    let scratch = std::sync::Arc::make_mut(&mut world.claims[1]);
    scratch.meta.labels = [("holdkeeper.dev/restore", "back")].into_iter().collect();
    assert_eq!(
        world.settle().last_run().message,
        "1 of 1 backups are ready"
    );
}

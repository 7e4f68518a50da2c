//! Specs that cannot run.

use holdkeeper_api::{Flags, Key};
use serde_json::json;

use super::world::{World, claim};

const LATER: &str = "2026-04-03T12:00:00Z";

#[test]
fn a_bad_spec_is_named_runs_nothing_and_clears_when_corrected() {
    for (spec, reason, words) in [
        (
            json!({"schedule": "0 0 2 * * *"}),
            "InvalidSchedule",
            "six fields",
        ),
        (
            json!({"schedule": "0 0 30 2 *"}),
            "InvalidSchedule",
            "never fires",
        ),
        (
            json!({"schedule": "61 * * * *"}),
            "InvalidSchedule",
            "schedule: minute",
        ),
        (
            json!({"timeZone": "Mars/Olympus"}),
            "InvalidSchedule",
            "timeZone: ",
        ),
        (
            json!({"schedule": "TZ=Asia/Tokyo @daily", "timeZone": "Europe/Paris"}),
            "InvalidSchedule",
            "remove one",
        ),
        (
            json!({"schedule": "@every 59s"}),
            "TooFrequent",
            "59s apart",
        ),
        (json!({"runTimeout": "0"}), "InvalidSpec", "runTimeout"),
        (
            json!({"startingDeadline": "0"}),
            "InvalidSpec",
            "startingDeadline",
        ),
        (
            json!({"retention": {"maxAge": "0"}}),
            "InvalidSpec",
            "retention.maxAge",
        ),
        (
            json!({"snapshots": {"claimSelector": {"matchLabels": {"a": "b"}}}}),
            "NoClaims",
            "no bound claim",
        ),
    ] {
        let mut world = World::new(spec.clone());
        world.run_until(LATER);
        let wait = world.wait(reason).unwrap_or_else(|| panic!("{spec}"));
        assert!(wait.message.contains(words), "{wait}");
        assert!(
            world.created.is_empty() && !world.schedule.status.standing.is_ready(),
            "{spec}"
        );

        world.schedule.spec = World::new(json!({})).schedule.spec;
        world.run_until("2026-04-03T13:00:00Z");
        assert!(
            !world.created.is_empty() && world.schedule.status.standing.is_ready(),
            "{spec}"
        );
    }
}

#[test]
fn only_veleros_namespace_may_create_its_backups() {
    let mut world = World::new(json!({"velero": {"template": {}}, "runOnCreate": true}));
    world.schedule.meta.key = Key::new("tenant", "db");
    assert!(world.settle().wait("OutsideVeleroNamespace").is_some());
    assert!(world.created.is_empty());

    world.flags = Flags::from([("backups.velero-namespace", "tenant")]);
    assert_eq!(world.settle().created.len(), 1);
}

#[test]
fn an_unbound_claim_is_left_out_of_snapshots_but_stops_a_group() {
    for (output, reason, created) in [
        ("snapshots", "ClaimNotBound", 1),
        ("groupSnapshot", "GroupNotBound", 0),
    ] {
        let mut world = World::new(json!({output: {"allClaims": true}, "runOnCreate": true}));
        world.claims.push(claim("b", "Pending"));
        assert!(world.settle().wait(reason).is_some(), "{output}");
        assert_eq!(world.created.len(), created, "{output}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut world = World::new(json!({"runOnCreate": true})).with_claims(1001);
    assert!(world.settle().wait("TooManyClaims").is_some());
    assert!(world.created.is_empty());

    let mut world = World::new(json!({}));
    world.request_run(&"x".repeat(129));
    assert!(world.settle().wait("InvalidRequest").is_some());
    assert_eq!(world.run_until("2026-04-01T13:00:00Z").created.len(), 1);
}

#[test]
fn a_schedule_behind_a_thousand_others_waits_for_one_to_go() {
    let mut world = World::new(json!({"runOnCreate": true}));
    world.older_schedules = 1000;
    assert!(world.settle().wait("TooManySchedules").is_some());
    assert_eq!((world.created.len(), world.status().next_run), (0, None));

    world.older_schedules = 999;
    assert_eq!(world.settle().created.len(), 1);
}

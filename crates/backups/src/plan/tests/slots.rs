//! Which slots run, and when.

use std::collections::BTreeSet;

use holdkeeper_api::backups::{PartState, Progress};
use holdkeeper_api::{TimeSpan, Wait};
use proptest::prelude::*;
use serde_json::json;

use super::world::{NOON, World};
use super::{at, seeded};
use crate::step::Step;

#[test]
fn each_run_starts_from_a_timer_set_to_its_slot() {
    let mut world = World::new(json!({"schedule": "*/20 * * * *"}));
    world.run_until("2026-04-01T13:10:00Z");
    let starts: Vec<_> = world
        .created
        .iter()
        .map(|(time, _)| time.to_string())
        .collect();
    assert_eq!(
        starts,
        [
            "2026-04-01T12:20:00Z",
            "2026-04-01T12:40:00Z",
            "2026-04-01T13:00:00Z"
        ]
    );
    assert_eq!(world.slots(), starts);
    assert_eq!(world.status().next_run, Some(at("2026-04-01T13:20:00Z")));
    assert_eq!(
        world.status().last_success,
        Some(at("2026-04-01T13:00:00Z"))
    );
}

#[test]
fn only_one_status_write_precedes_the_first_backup() {
    let mut world = World::new(json!({}));
    world.settle().tick(3600);
    world.writes_left = 2;
    world.reconcile();
    assert_eq!(world.slots(), ["2026-04-01T13:00:00Z"]);
}

#[test]
fn a_late_start_does_not_shift_an_interval() {
    let mut world = World::new(json!({"schedule": "@every 90m"}));
    world
        .settle()
        .restart_at("2026-04-01T13:47:11Z")
        .run_until("2026-04-01T15:00:00Z");
    assert_eq!(
        world.slots(),
        ["2026-04-01T13:30:00Z", "2026-04-01T15:00:00Z"]
    );
}

#[test]
fn run_on_create_runs_once() {
    let mut world = World::new(json!({"runOnCreate": true}));
    world.run_until("2026-04-01T12:30:00Z");
    world.backups.clear();
    world.settle().run_until("2026-04-01T13:00:00Z");
    assert_eq!(world.slots(), [NOON, "2026-04-01T13:00:00Z"]);
}

#[test]
fn after_an_outage_the_latest_slot_runs_unless_it_is_too_late() {
    for (deadline, slots, missed) in [
        (None, &["2026-04-01T17:00:00Z"][..], 4),
        (Some("30m"), &["2026-04-01T17:00:00Z"], 4),
        (Some("29m"), &[], 5),
    ] {
        let mut world = World::new(json!({"startingDeadline": deadline}));
        world.settle().restart_at("2026-04-01T17:30:00Z");
        assert_eq!(world.slots(), slots, "{deadline:?}");
        assert_eq!(world.status().missed_slots, missed, "{deadline:?}");
        assert_eq!(world.status().next_run, Some(at("2026-04-01T18:00:00Z")));
    }
}

#[test]
fn a_slot_that_waits_past_its_deadline_is_missed() {
    let mut world = World::new(json!({"startingDeadline": "10m"})).slow();
    world.run_until("2026-04-01T14:10:01Z");
    assert_eq!(world.status().missed_slots, 1);
    world.finish_all(Progress::Good);
    assert_eq!(world.settle().slots(), ["2026-04-01T13:00:00Z"]);
}

#[test]
fn a_slot_that_waits_for_an_expansion_outlasts_its_deadline_and_the_next_does_not_wait() {
    let mut world = World::new(json!({"startingDeadline": "5m"}));
    std::sync::Arc::make_mut(&mut world.claims[0]).requested = "2Gi".parse().unwrap();
    world.run_until("2026-04-01T13:29:59Z");
    assert!(world.wait("AwaitingExpansion").is_some() && world.slots().is_empty());
    world.run_until("2026-04-01T14:00:00Z");
    assert_eq!(
        world.slots(),
        ["2026-04-01T13:00:00Z", "2026-04-01T14:00:00Z"]
    );
}

#[test]
fn creating_or_editing_a_schedule_starts_no_run() {
    let mut world = World::new(json!({"schedule": "@every 24h"}));
    world.run_until("2026-04-02T07:55:00Z");
    world.schedule.spec.schedule = "@midnight".into();
    world.run_until("2026-04-03T00:00:00Z");
    assert_eq!(world.slots(), ["2026-04-03T00:00:00Z"]);
    assert_eq!(world.status().missed_slots, 0);
}

#[test]
fn changing_only_case_or_spacing_loses_no_slot() {
    let mut world = World::new(json!({"schedule": "0 * * * WED"}));
    world.settle().schedule.spec.schedule = " 0  * * * wed".into();
    assert_eq!(
        world.restart_at("2026-04-01T13:05:00Z").slots(),
        ["2026-04-01T13:00:00Z"]
    );
}

#[test]
fn resuming_starts_no_run() {
    let mut world = World::new(json!({"schedule": "45 * * * *"}));
    world
        .run_until("2026-04-01T12:43:00Z")
        .schedule
        .spec
        .suspend = true;
    assert_eq!(
        world.run_until("2026-04-01T12:50:00Z").status().next_run,
        None
    );
    world.schedule.spec.suspend = false;
    world.run_until("2026-04-01T14:00:00Z");
    assert_eq!(world.slots(), ["2026-04-01T13:45:00Z"]);
    assert_eq!(world.status().missed_slots, 0);
}

#[test]
fn a_fixed_time_runs_once_across_a_change_of_the_clocks() {
    for (schedule, from, to, slot) in [
        (
            "0 2 * * *",
            "2026-10-24T12:00:00Z",
            "2026-10-25T12:00:00Z",
            "2026-10-25T00:00:00Z",
        ),
        (
            "30 2 * * *",
            "2026-03-28T12:00:00Z",
            "2026-03-29T12:00:00Z",
            "2026-03-29T01:00:00Z",
        ),
    ] {
        let mut world = World::created_at(
            from,
            json!({"schedule": schedule, "timeZone": "Europe/Berlin"}),
        );
        assert_eq!(world.run_until(to).slots(), [slot]);
    }
}

#[test]
fn a_clock_that_steps_back_repeats_no_slot_even_across_an_edit() {
    let mut world = World::new(json!({}));
    world.run_until("2026-04-01T13:00:00Z").backups.clear();
    world.schedule.spec.schedule = "0 * * * *".into();
    world
        .restart_at("2026-04-01T12:50:00Z")
        .run_until("2026-04-01T14:00:00Z");
    assert_eq!(
        world.slots(),
        ["2026-04-01T13:00:00Z", "2026-04-01T14:00:00Z"]
    );
}

#[test]
fn a_request_runs_once_even_while_suspended_and_moves_no_slot() {
    let mut world = World::new(json!({"suspend": true}));
    world.run_until("2026-04-01T12:10:00Z").request_run("first");
    world
        .run_until("2026-04-01T12:20:00Z")
        .schedule
        .spec
        .suspend = false;
    world.run_until("2026-04-01T13:00:00Z");
    assert_eq!(
        world.slots(),
        ["2026-04-01T12:10:00Z", "2026-04-01T13:00:00Z"]
    );

    world.request_run("within the same second");
    assert_eq!(world.settle().created.len(), 3);
    assert_eq!(world.status().requests.len(), 2);
}

#[test]
fn a_request_and_a_slot_that_are_due_together_share_a_run() {
    let mut world = World::new(json!({}));
    world.settle().request_run("now");
    assert_eq!(
        world.restart_at("2026-04-01T13:00:05Z").slots(),
        ["2026-04-01T13:00:00Z"]
    );
    assert_eq!(world.last_run().request.as_deref(), Some("now"));
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Seconds(u64),
    /// A process starts, and dies after so many writes.
    RunProcess(usize),
    BackupsFinish,
    /// Someone deletes every backup whose creation is on record.
    DeleteBackups,
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (1..9000_u64).prop_map(Action::Seconds),
        6 => (1..6_usize).prop_map(Action::RunProcess),
        2 => Just(Action::BackupsFinish),
        1 => Just(Action::DeleteBackups),
    ]
}

/// Checks that an unfinished run or an overdue slot has a wait that needs a person within a day.
fn assert_delay_is_reported(world: &World) {
    let status = world.status();
    let is_open = !status.runs.is_empty() || status.next_run.is_some_and(|slot| slot <= world.now);
    let tomorrow = TimeSpan::from_secs(86_400).after(world.now);
    let waits = &world.schedule.status.standing.waits;
    let is_concern = |wait: &Wait| wait.needs_person(tomorrow) && !wait.remedy.is_empty();
    assert!(!is_open || waits.iter().any(is_concern), "{waits:#?}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_slot_runs_once_or_is_counted_as_missed(
        actions in prop::collection::vec(action(), 1..60),
        policy in prop::sample::select(&["Forbid", "Allow"][..]),
        deadline in prop::option::of(Just("20m")),
    ) {
        let spec = json!({"concurrencyPolicy": policy, "startingDeadline": deadline, "retention": {"last": 1}});
        let mut world = World::new(spec).with_claims(2).slow();
        let mut started = BTreeSet::new();
        let ending = [Action::BackupsFinish, Action::RunProcess(1000)].repeat(3);
        for action in actions.into_iter().chain(ending) {
            match action {
                Action::Seconds(seconds) => world.tick(seconds),
                Action::BackupsFinish => world.finish_all(Progress::Good),
                Action::DeleteBackups => {
                    let parts = world.schedule.being_cut().map(|(_, part)| part);
                    let planned: Vec<_> = parts.filter(|part| part.state == PartState::Planned).collect();
                    world.backups.retain(|backup| planned.iter().any(|part| part.name == *backup.name()));
                }
                Action::RunProcess(writes) => {
                    world.writes_left = writes;
                    while world.writes_left > 0 {
                        if let Some(Step::StartRun { details, .. }) = world.plan().steps.first() {
                            prop_assert!(started.insert(details.runs.last().unwrap().slot));
                        }
                        if !world.reconcile() {
                            assert_delay_is_reported(&world);
                            break;
                        }
                    }
                }
            }
        }
        let names: BTreeSet<_> = world.created.iter().map(|(_, backup)| &backup.key).collect();
        prop_assert_eq!(names.len(), world.created.len());
        let slots = world.now.duration_since(at(NOON)).as_hours().unsigned_abs();
        prop_assert_eq!(started.len() as u64 + world.status().missed_slots, slots);
    }
}

//! What is pruned, and by whom.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, Progress, keys};
use holdkeeper_api::{Flags, Key, Labels, Meta, TimeSpan, View};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::world::{NOON, World};
use super::{at, decode, seeded};
use crate::observe::ownership::owner;
use crate::step::Step;
use Progress::{Cut, Failed, Good, Leaving, Partial, Running};

fn hours_ago(hours: i64) -> Timestamp {
    at(NOON) - SignedDuration::from_hours(hours)
}

/// A schedule with one backup a day, the oldest first and named `0`, `1` and so on.
fn with_history(spec: Value, history: &[Progress]) -> World {
    let mut world = World::new(spec);
    for (index, progress) in (0..).zip(history) {
        let days = i64::try_from(history.len()).unwrap() - index;
        world.seed(&index.to_string(), hours_ago(24 * days), *progress);
    }
    world
}

fn retaining(mut spec: Value, retention: Value) -> Value {
    spec["retention"] = retention;
    spec
}

fn snapshots(retention: Value, history: &[Progress]) -> World {
    with_history(retaining(json!({}), retention), history)
}

fn velero(retention: Value, history: &[Progress]) -> World {
    with_history(
        retaining(json!({"velero": {"template": {}}}), retention),
        history,
    )
}

fn annotate(backup: &mut Backup, key: &str, value: &str) {
    let annotations: Labels = backup
        .meta
        .annotations
        .iter()
        .chain([(key, value)])
        .collect();
    backup.meta.annotations = annotations;
}

fn request(world: &mut World, backup: &str, attempt: Option<u32>, status: &Value) {
    let annotations = attempt.map(|attempt| json!({keys::ATTEMPT: attempt.to_string()}));
    let metadata =
        json!({"name": "request", "creationTimestamp": world.now, "annotations": annotations});
    let request = json!({"metadata": metadata, "spec": {"backupName": backup}, "status": status});
    world.requests = vec![Arc::new(decode(request))];
}

/// The name of each backup that the plan deletes, and how often that was tried before.
fn deletions(world: &World) -> Vec<String> {
    let deletions = world.plan().steps.into_iter().flat_map(|step| match step {
        Step::Prune { deletions, .. } => deletions,
        _ => Vec::new(),
    });
    deletions
        .map(|deletions| format!("{}#{}", deletions.backup.name(), deletions.attempt))
        .collect()
}

#[test]
fn only_good_backups_count_and_failures_are_pruned_apart() {
    for (mut world, survivors) in [
        (snapshots(Value::Null, &[Good, Running, Cut, Good]), "0 2 3"),
        (snapshots(json!({"last": 2}), &[Good, Good, Good]), "1 2"),
        (snapshots(json!({"last": -1}), &[Good, Good, Good]), "0 1 2"),
        (
            snapshots(json!({"last": 2}), &[Good, Cut, Cut, Cut, Running]),
            "0 1 2 3",
        ),
        (
            snapshots(json!({"last": 2, "failed": 1}), &[Good, Cut, Cut, Running]),
            "0 2",
        ),
        (snapshots(json!({"last": 1}), &[Good, Leaving]), "0 1"),
        (velero(json!({"last": 1}), &[Good, Leaving]), "0"),
        (snapshots(json!({"last": 2}), &[Cut, Cut, Cut]), "1 2"),
        (
            snapshots(json!({"last": 1, "failed": 0}), &[Cut, Running]),
            "0",
        ),
        (
            snapshots(
                json!({"last": 9, "maxAge": "2d"}),
                &[Good, Good, Good, Good],
            ),
            "2 3",
        ),
        (
            velero(json!({"maxAge": "1h"}), &[Good, Failed, Partial]),
            "0 1 2",
        ),
        (
            velero(json!({"maxAge": "1h"}), &[Good, Failed, Partial, Good]),
            "3",
        ),
        (
            velero(json!({"last": 1, "failed": 0}), &[Running, Good, Failed]),
            "0 1",
        ),
        (
            velero(json!({"last": 1, "failed": 0}), &[Partial, Failed]),
            "0",
        ),
    ] {
        let case = format!("{:?}", world.schedule.spec.retention);
        assert_eq!(world.settle().names().join(" "), survivors, "{case}");
    }
}

#[test]
fn one_schedule_keeps_dailies_weeklies_and_monthlies() {
    let mut world = World::new(json!({"retention": {"daily": 7, "weekly": 4, "monthly": 3}}));
    for days in (1..=90).rev() {
        let slot = hours_ago(24 * days);
        world.seed(&slot.strftime("%m-%d").to_string(), slot, Good);
    }
    assert_eq!(world.names()[0], "01-01");
    assert_eq!(
        world.settle().names().join(" "),
        "01-31 02-28 03-15 03-22 03-25 03-26 03-27 03-28 03-29 03-30 03-31"
    );
}

#[test]
fn days_are_those_of_the_schedules_zone() {
    for (spec, survivors) in [
        (json!({}), ["14", "1"]),
        (json!({"timeZone": "Asia/Tokyo"}), ["22", "1"]),
        (
            json!({"schedule": "CRON_TZ=Asia/Tokyo @daily"}),
            ["22", "1"],
        ),
    ] {
        let mut world = World::new(retaining(spec, json!({"daily": 2})));
        for hours in [22, 14, 1] {
            world.seed(&hours.to_string(), hours_ago(hours), Good);
        }
        assert_eq!(world.settle().names(), survivors);
    }
}

#[test]
fn a_protected_backup_is_not_pruned() {
    type Protection = fn(&mut World);
    let protections: [(&str, Protection); 11] = [
        ("held", |world| {
            annotate(world.backup("0"), keys::HOLD, "audit");
        }),
        ("being restored", |world| world.in_use = ["0".into()].into()),
        ("another claim's", |world| {
            world.backup("0").claim = Some("b".into());
        }),
        ("a former claim's", |world| {
            annotate(world.backup("0"), keys::CLAIM_UID, "old");
        }),
        ("a group's member", |world| {
            world.backup("0").group = Some("g".into());
        }),
        ("undated", |world| {
            annotate(world.backup("0"), keys::SLOT, "yesterday");
        }),
        ("suspended", |world| world.schedule.spec.suspend = true),
        ("invalid zone", |world| {
            world.schedule.spec.time_zone = "Mars".into();
        }),
        ("newer is a restored copy", |world| {
            world.backup("1").claim = None;
        }),
        ("newer is being deleted", |world| {
            request(world, "1", None, &json!({}));
        }),
        ("newer is from the future", |world| {
            annotate(world.backup("1"), keys::SLOT, "2030-01-01T00:00:00Z");
        }),
    ];
    let pair = || snapshots(json!({"last": 1}), &[Good, Good]);
    assert_eq!(deletions(&pair()), ["0#0"]);
    for (why, protect) in protections {
        let mut world = pair();
        protect(&mut world);
        assert_eq!(world.settle().names(), ["0", "1"], "{why}");
    }

    let mut world = pair();
    annotate(world.backup("0"), keys::HOLD, " False ");
    assert_eq!(deletions(&world), ["0#0"]);
}

#[test]
fn a_snapshot_that_was_cut_late_replaces_no_good_one_and_is_pruned_by_the_rules() {
    for (late, survivors) in [("0", "2"), ("1", "2"), ("2", "1 2")] {
        let mut world = snapshots(json!({"last": 1}), &[Good, Good, Good]);
        let backup = world.backup(late);
        backup.began = Some(backup.meta.created.time() + SignedDuration::from_hours(5));
        assert_eq!(world.settle().names().join(" "), survivors, "{late}");
    }
}

#[test]
fn a_max_age_under_the_interval_or_the_shortest_rule_prunes_nothing() {
    for (retention, refused) in [
        (json!({"maxAge": "59m"}), true),
        (json!({"maxAge": "60m"}), false),
        (json!({"maxAge": "60M"}), true),
        (json!({"maxAge": "1H 5MS"}), false),
        (json!({"last": 1, "daily": 7, "maxAge": "23h"}), true),
        (json!({"daily": 7, "yearly": 1, "maxAge": "1d"}), false),
        (json!({"monthly": -1, "maxAge": "27d"}), true),
        (json!({"last": 1, "deletedClaims": "0"}), true),
    ] {
        let mut world = snapshots(retention.clone(), &[Good, Good]);
        let left = world.settle().names().len();
        let outcome = (world.wait("RetentionRefused").is_some(), left);
        assert_eq!(
            outcome,
            (refused, if refused { 2 } else { 1 }),
            "{retention}"
        );
    }
}

#[test]
fn deleted_claims_counts_from_the_latest_deletion_of_the_claim() {
    let spec = json!({"schedule": "@yearly", "retention": {"deletedClaims": "1d"}});
    let mut world = with_history(spec, &[Good, Good]);
    let claims = std::mem::take(&mut world.claims);
    world.run_until("2026-04-02T00:00:00Z").claims = claims;
    world.run_until("2026-04-03T00:00:00Z").claims.clear();
    assert_eq!(world.run_until("2026-04-03T23:59:59Z").names(), ["0", "1"]);
    assert!(world.run_until("2026-04-04T00:00:00Z").names().is_empty());
}

#[test]
fn the_note_on_a_deleted_claim_promises_no_expiry_under_a_refused_retention() {
    for (retention, refused) in [
        (json!({"deletedClaims": "6m"}), false),
        (json!({"deletedClaims": "6M"}), true),
        (json!({"deletedClaims": "0"}), true),
        (json!({"deletedClaims": "6m", "maxAge": "59m"}), true),
    ] {
        let mut world = snapshots(retention.clone(), &[Good, Good]);
        world.claims.clear();
        world.settle();
        let note = world.wait("DeletedClaim").unwrap();
        let never_ages = note.message.ends_with("the last of them never ages");
        assert_eq!(never_ages, refused, "{retention}: {}", note.message);
        assert_eq!(note.deadline.is_none(), refused, "{retention}");
        let left = world.run_until("2026-04-01T12:30:00Z").names().len();
        assert_eq!(left, if refused { 2 } else { 0 }, "{retention}");
    }
}

#[test]
fn a_re_created_claim_keeps_the_old_snapshots_until_it_has_its_own() {
    let spec = json!({"schedule": "@yearly", "retention": {"deletedClaims": "1d"}});
    let mut world = with_history(spec, &[Good]);
    Arc::make_mut(&mut world.claims[0]).meta.uid = "new".into();
    assert_eq!(world.run_until("2026-05-01T00:00:00Z").names(), ["0"]);
    world.request_run("now");
    assert_eq!(world.run_until("2026-05-01T23:59:59Z").names().len(), 2);
    assert_eq!(world.run_until("2026-05-02T00:00:00Z").names().len(), 1);
    assert_ne!(world.names(), ["0"]);
}

#[test]
fn deleting_a_re_created_claim_restarts_the_expiry_of_the_old_snapshots() {
    let spec = json!({"schedule": "@yearly", "retention": {"deletedClaims": "1d"}});
    let mut world = with_history(spec, &[Good]);
    let mut claims = std::mem::take(&mut world.claims);
    Arc::make_mut(&mut claims[0]).meta.uid = "new".into();
    world.run_until("2026-04-01T13:00:00Z").claims = claims;
    world.run_until("2026-05-01T00:00:00Z").claims.clear();
    assert_eq!(world.run_until("2026-05-01T23:59:59Z").names(), ["0"]);
    assert!(world.run_until("2026-05-02T00:00:00Z").names().is_empty());
}

#[test]
fn a_backup_counts_as_synced_only_beyond_clock_skew() {
    for (generation, seconds, spared) in [(1, 2, true), (4, 2, false), (4, 600, true)] {
        let mut world = velero(json!({"last": 1}), &[Good, Good]);
        let backup = world.backup("0");
        backup.began = Some(backup.meta.created.time() - SignedDuration::from_secs(seconds));
        backup.meta.lifecycle = decode::<Meta>(json!({"generation": generation})).lifecycle;
        assert_eq!(
            deletions(&world).is_empty(),
            spared,
            "{generation} {seconds}"
        );
    }
}

#[test]
fn a_backup_counts_only_once_its_run_is_on_record() {
    let mut world = snapshots(json!({"last": 1}), &[Good]).slow();
    world.request_run("now");
    world.settle().finish_all(Good);
    assert!(deletions(&world).is_empty());
    world.reconcile();
    assert_eq!(deletions(&world), ["0#0"]);
}

#[test]
fn a_deletion_that_velero_fails_is_reported_and_retried_with_backoff() {
    for (attempt, pause) in [(0, 60), (3, 480), (40, 60 * 256)] {
        let mut world = velero(json!({"last": 1}), &[Good, Good]);
        world.schedule.spec.schedule = "@yearly".into();
        request(
            &mut world,
            "0",
            Some(attempt),
            &json!({"phase": "InProgress"}),
        );
        assert!(deletions(&world).is_empty());

        request(
            &mut world,
            "0",
            Some(attempt),
            &json!({"phase": "Processed", "errors": ["read-only"]}),
        );
        assert!(
            world
                .settle()
                .wait("DeletionFailed")
                .unwrap()
                .message
                .contains("read-only")
        );
        assert_eq!(
            world.plan().wake,
            Some(TimeSpan::from_secs(pause).after(world.now))
        );
        world.tick(pause);
        assert_eq!(deletions(&world), [format!("0#{}", attempt + 1)]);
    }
}

#[test]
fn a_backup_that_velero_will_expire_is_pointed_out() {
    let mut world = velero(json!({"monthly": 12}), &[Good]);
    world.backup("0").expires = Some(at("2026-04-30T12:00:00Z"));
    assert!(world.settle().wait("ExpiresEarly").is_some());
    world.backup("0").expires = Some(at("2126-03-01T12:00:00Z"));
    assert_eq!(world.settle().wait("ExpiresEarly"), None);
}

#[test]
fn a_dry_run_has_a_step_for_each_deletion() {
    let mut world = velero(json!({"last": 1, "failed": 0}), &[Good, Failed, Good]);
    world.flags = Flags::from([("backups.dry-run", "true")]);
    let steps: Vec<_> = world.plan().steps.iter().map(Step::to_string).collect();
    assert_eq!(
        steps,
        [
            "delete 0, which no retention rule keeps",
            "delete 1, which failed"
        ]
    );
}

#[test]
fn a_backup_belongs_to_its_creator_or_else_to_the_oldest_schedule_with_its_history_id() {
    let schedule = |uid: &str, age, id: Option<&str>| {
        let mut schedule =
            World::new(json!({"velero": {"template": {}}, "historyID": id})).schedule;
        schedule.meta.key = Key::new("velero", uid);
        (schedule.meta.uid, schedule.meta.created) = (uid.into(), hours_ago(age).into());
        Arc::new(schedule)
    };
    let mut world = velero(Value::Null, &[Good]);
    let backup = world.backup("0");
    backup.meta.labels = [(keys::SCHEDULE_UID, "creator"), (keys::HISTORY_ID, "h")]
        .into_iter()
        .collect();
    let h = Some("h");
    for (schedules, expected) in [
        (
            vec![schedule("heir", 2, h), schedule("creator", 1, None)],
            Some("creator"),
        ),
        (
            vec![schedule("a-late", 1, h), schedule("heir", 2, h)],
            Some("heir"),
        ),
        (
            vec![schedule("plain", 1, None), schedule("other", 1, Some("x"))],
            None,
        ),
        // The Backup is younger than this schedule, so it may be synced from another cluster.
        (vec![schedule("twin", 48, h)], None),
    ] {
        assert_eq!(
            owner(backup, &schedules).map(|owner| owner.name()),
            expected
        );
    }
}

#[derive(Clone, Debug)]
struct Seed {
    hours_ago: i64,
    progress: Progress,
    claim: &'static str,
    volume: &'static str,
    held: bool,
    in_use: bool,
}

prop_compose! {
    fn seed()(
        hours_ago in prop_oneof![0..72_i64, 0..20_000_i64],
        progress in select(&[Good, Good, Good, Good, Running, Cut, Partial, Failed, Leaving][..]),
        claim in select(&["a", "b"][..]),
        volume in select(&["new", "new", "old"][..]),
        held in prop::bool::weighted(0.1),
        in_use in prop::bool::weighted(0.1),
    ) -> Seed {
        Seed { hours_ago, progress, claim, volume, held, in_use }
    }
}

prop_compose! {
    fn policy()(
        [last, hourly, daily, weekly, monthly, yearly] in prop::array::uniform6(select(&[0, 0, 0, 0, 1, 2, 5, -1][..])),
        max_age in prop::option::of(select(&["1s", "1d", "90d"][..])),
        failed in 0..3,
    ) -> Value {
        json!({
            "last": last, "hourly": hourly, "daily": daily, "weekly": weekly, "monthly": monthly,
            "yearly": yearly, "maxAge": max_age, "failed": failed,
        })
    }
}

fn world_with(retention: Value, seeds: &[Seed]) -> World {
    let mut world = snapshots(retention, &[]);
    for (index, seed) in seeds.iter().enumerate() {
        let name = index.to_string();
        let backup = world.seed(&name, hours_ago(seed.hours_ago), seed.progress);
        backup.claim = Some(seed.claim.into());
        annotate(backup, keys::CLAIM_UID, seed.volume);
        annotate(backup, keys::HOLD, &seed.held.to_string());
        world.in_use.extend(seed.in_use.then(|| name.into()));
    }
    world
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_newest_good_backup_the_held_and_the_used_all_stay(
        retention in policy(),
        seeds in prop::collection::vec(seed(), 0..50),
    ) {
        let mut world = world_with(retention, &seeds);
        let left: Vec<usize> = world.settle().names().iter().map(|name| name.parse().unwrap()).collect();
        for (index, seed) in seeds.iter().enumerate() {
            prop_assert!(left.contains(&index) || !(seed.held || seed.in_use));
            let replaces = |other: &Seed| {
                (other.progress, other.claim, other.volume) == (Good, seed.claim, seed.volume)
                    && other.hours_ago <= seed.hours_ago
            };
            prop_assert!(seed.progress != Good || left.iter().any(|index| replaces(&seeds[*index])));
        }
    }

    #[test]
    fn pruning_twice_or_in_parts_equals_pruning_once(
        retention in policy(),
        seeds in prop::collection::vec(seed(), 0..50),
        writes in 0..20_usize,
    ) {
        let mut once = world_with(retention.clone(), &seeds);
        once.reconcile();
        prop_assert_eq!(deletions(&once), [""; 0]);

        let mut interrupted = world_with(retention, &seeds);
        interrupted.writes_left = writes;
        interrupted.reconcile();
        interrupted.writes_left = usize::MAX;
        interrupted.settle();
        prop_assert_eq!(interrupted.names(), once.names());
    }
}

#[test]
fn a_snapshot_that_stays_terminating_is_reported() {
    let spec = json!({"schedule": "@daily", "runOnCreate": true, "snapshots": {"allClaims": true}});
    let mut world = World::new(spec).with_claims(1);
    let deleted = Some(world.settle().now.into());
    let snapshot = world.nth(0);
    snapshot.progress = Progress::Leaving;
    snapshot.meta.lifecycle.edit(|it| it.deleted = deleted);
    for (seconds, is_stuck) in [(599, false), (1, true)] {
        world.tick(seconds);
        assert_eq!(world.settle().wait("DeletionStuck").is_some(), is_stuck);
    }
}

#[test]
fn the_newest_verified_run_stays_for_as_long_as_the_schedule_has_drills() {
    let verify = json!({"verify": {"schedule": "@weekly"}});
    for (spec, kept) in [(verify, &["1", "3"][..]), (json!({}), &["3"])] {
        let mut world = with_history(retaining(spec, json!({"last": 1})), &[Good; 4]);
        for name in ["0", "1"] {
            annotate(world.backup(name), keys::VERIFIED, NOON);
        }
        assert_eq!(world.settle().names(), kept);
    }
}

#[test]
fn an_adopted_snapshot_never_takes_the_place_of_one_of_ours() {
    let mut world = World::new(json!({"retention": {"last": 1}}));
    world.seed("ours", at("2026-03-01T02:00:00Z"), Progress::Good);
    for (name, slot) in [
        ("older", "2026-02-01T02:00:00Z"),
        ("newer", "2026-03-01T23:00:00Z"),
    ] {
        let annotations = &mut world.seed(name, at(slot), Progress::Good).meta.annotations;
        *annotations = annotations
            .iter()
            .chain([(keys::ADOPTED_FROM, "gemini/old")])
            .collect();
    }
    assert_eq!(world.settle().names(), ["ours", "newer"]);
}

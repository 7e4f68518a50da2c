//! Catalogs of hand-built snapshots.

use holdkeeper_api::backups::VolumeGroupSnapshot;
use serde_json::{Value, json};

use super::*;

pub fn hour(hour: u8) -> Timestamp {
    format!("2026-04-01T{hour:02}:00:00Z").parse().unwrap()
}

/// A ready snapshot of `claim`, from a run of two claims of the schedule `db`.
pub fn snapshot(claim: &str, slot: u8) -> Value {
    json!({
        "metadata": {
            "namespace": "shop", "name": format!("{claim}-{slot}"), "uid": format!("uid-{claim}-{slot}"),
            "labels": {keys::SCHEDULE: "db", keys::SCHEDULE_UID: "ours"},
            "annotations": {keys::SLOT: hour(slot), keys::RUN_SIZE: "2", keys::DEADLINE: hour(slot + 1)},
        },
        "spec": {"source": {"persistentVolumeClaimName": claim}},
        "status": {"readyToUse": true, "creationTime": hour(slot), "restoreSize": "1Gi"},
    })
}

pub fn with(mut object: Value, path: &[&str], value: impl serde::Serialize) -> Value {
    *path.iter().fold(&mut object, |at, name| &mut at[*name]) = json!(value);
    object
}

pub fn annotated(object: Value, key: &str, value: impl serde::Serialize) -> Value {
    with(object, &["metadata", "annotations", key], value)
}

pub fn catalog(snapshots: &[Value], groups: &[Value]) -> Catalog {
    let snapshots: Vec<_> = serde_json::from_value(json!(snapshots)).unwrap();
    let groups: Vec<VolumeGroupSnapshot> = serde_json::from_value(json!(groups)).unwrap();
    let groups: Vec<_> = groups.iter().map(|it| it.backup().clone()).collect();
    Catalog::new("db", &snapshots, &groups)
}

fn member(claim: &str) -> Value {
    let member = with(snapshot(claim, 1), &["metadata"], json!({"name": claim}));
    with(member, &["status", "volumeGroupSnapshotName"], "all-1")
}

fn copy(claim: &str, origin: &str) -> Value {
    let labels = json!({keys::SCHEDULE: "db", keys::CLAIM: keys::label_value(claim)});
    let copy = with(snapshot(claim, 1), &["metadata", "labels"], labels);
    let copy = with(copy, &["spec", "source"], json!({}));
    annotated(copy, keys::ORIGIN, origin)
}

fn terminating(object: Value) -> Value {
    with(object, &["metadata", "deletionTimestamp"], hour(9))
}

#[test]
fn a_run_is_complete_only_if_each_of_its_claims_has_a_good_snapshot() {
    let b = || snapshot("b", 1);
    let foreign = with(b(), &["metadata", "labels", keys::SCHEDULE], "other");
    for (second, cause) in [
        (b(), None),
        (foreign, Some("only 1 of 2")),
        (snapshot("b", 2), Some("only 1 of 2")),
        (annotated(b(), keys::REQUEST, "x"), Some("only 1 of 2")),
        (copy("b", "theirs"), Some("only 1 of 2")),
        (copy("b", "ours"), None),
        (
            with(b(), &["status", "readyToUse"], false),
            Some("of b is not ready"),
        ),
        (
            with(b(), &["status", "creationTime"], hour(3)),
            Some("timeout"),
        ),
        (
            annotated(b(), keys::FLAW, "ClaimReplaced"),
            Some("another volume"),
        ),
        (terminating(b()), Some("is being deleted")),
    ] {
        let catalog = catalog(&[snapshot("a", 1), second.clone()], &[]);
        match (catalog.choose(Choice::Slot(hour(1))), cause) {
            (Ok(run), None) => assert_eq!(run.size(), "2Gi".parse().ok()),
            (Err(NoRun(text)), Some(cause)) => assert!(text.contains(cause), "{text}"),
            (found, _) => panic!("{second}: {found:?}"),
        }
    }
}

#[test]
fn a_run_of_the_first_release_is_complete_if_all_that_it_has_are_good() {
    let old = with(
        snapshot("a", 1),
        &["metadata", "annotations"],
        json!({keys::SLOT: hour(1)}),
    );
    let catalog = catalog(&[old], &[]);
    let run = catalog.choose(Choice::Latest).unwrap();
    assert_eq!((run.run_size, run.snapshots[0].claim_spec()), (None, None));
}

#[test]
fn a_groups_members_count_without_labels_and_share_its_fate() {
    let group = || with(snapshot("all", 1), &["spec"], json!({}));
    let members = [member("a"), member("b"), member("b")];
    let held = annotated(member("a"), keys::HOLD, "true");
    let whole = catalog(&[held, member("b")], &[group()]);
    let run = whole.choose(Choice::Latest).unwrap();
    assert_eq!((run.held(), run.backups().count()), (2, 1));

    let late = with(group(), &["status", "creationTime"], hour(3));
    for (members, group) in [
        (&members[1..], group()),
        (&members[..0], group()),
        (&members[..], late),
        (&members[..], terminating(group())),
    ] {
        assert!(!catalog(members, &[group]).runs[0].is_complete());
    }
    let orphan = with(
        snapshot("a", 1),
        &["status", "volumeGroupSnapshotName"],
        "x",
    );
    assert!(!catalog(&[orphan, snapshot("b", 1)], &[]).runs[0].is_complete());
}

#[test]
fn a_copy_is_found_by_its_claims_whole_name_and_stands_in_for_a_terminating_original() {
    let long = "c".repeat(80);
    let named = annotated(copy(&long, "ours"), keys::CLAIM_NAME, &long);
    let all = [terminating(snapshot("a", 1)), copy("a", "ours"), named];
    let catalog = catalog(&all, &[]);
    let snapshots = &catalog.choose(Choice::Latest).unwrap().snapshots;
    let claims: Vec<_> = snapshots.iter().map(|it| it.claim.as_str()).collect();
    assert_eq!(claims, ["a", &long]);
}

#[test]
fn a_choice_passes_over_incomplete_runs_and_goes_by_the_time_of_the_cut() {
    let delayed = with(snapshot("b", 3), &["status", "creationTime"], hour(4));
    let runs = [1, 3, 5].map(|slot| snapshot("a", slot));
    let catalog = catalog(&[&runs[..], &[snapshot("b", 1), delayed]].concat(), &[]);
    for (choice, expected) in [
        (Choice::Latest, Ok(3)),
        (Choice::Before(hour(9)), Ok(3)),
        (Choice::Before(hour(4)), Ok(1)),
        (Choice::Slot(hour(1)), Ok(1)),
        (Choice::Before(hour(1)), Err("the oldest was cut at")),
        (Choice::Slot(hour(5)), Err("an incomplete run")),
        (Choice::Slot(hour(0)), Err("the nearest is 2026-04-01T01")),
    ] {
        match (catalog.choose(choice), expected) {
            (Ok(run), Ok(slot)) => assert_eq!(run.slot, hour(slot), "{choice:?}"),
            (Err(NoRun(text)), Err(cause)) => assert!(text.contains(cause), "{text}"),
            (found, _) => panic!("{choice:?}: {found:?}"),
        }
    }
    let empty = self::catalog(&[], &[]).choose(Choice::Latest).unwrap_err();
    assert!(empty.0.contains("db has no snapshots"), "{empty}");
}

#[test]
fn a_run_is_verified_only_if_each_snapshot_is() {
    let verified = |claim| annotated(snapshot(claim, 1), keys::VERIFIED, hour(6));
    let of = |second| catalog(&[verified("a"), second], &[]).runs[0].verified();
    assert_eq!(of(verified("b")), Some(hour(6)));
    assert_eq!(of(snapshot("b", 1)), None);
}

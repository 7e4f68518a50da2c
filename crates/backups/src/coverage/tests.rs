//! Verdicts on the claim `data`, which was created on 1 April. It is noon on the 20th, a Monday.

use std::sync::Arc;

use holdkeeper_api::backups::keys;
use holdkeeper_api::{TimeSpan, View};
use serde_json::{Value, json};

use super::Coverage::{self, Assumed, Exempt, Protected, Stale, Unknown, Unprotected, Unsupported};
use super::judge::{Judge, NamespaceObjects};
use super::listed::Listed;
use super::recency::AgeLimit;
use super::velero::Velero;
use super::verdict::Verdict;
use crate::catalog::tests::{annotated, with};

fn day(day: u8) -> String {
    format!("2026-04-{day:02}T02:00:00Z")
}

fn claim() -> Value {
    json!({
        "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": "shop", "name": "data", "uid": "now", "creationTimestamp": day(1), "labels": {"app": "db"}},
    })
}

fn schedule(expression: &str) -> Value {
    json!({
        "kind": "BackupSchedule",
        "metadata": {"namespace": "shop", "name": "db", "uid": "ours", "creationTimestamp": day(19)},
        "spec": {"schedule": expression, "snapshots": {"claimSelector": {"matchLabels": {"app": "db"}}}},
    })
}

/// One that another program took.
fn foreign(on: u8) -> Value {
    json!({
        "kind": "VolumeSnapshot",
        "metadata": {"namespace": "shop", "name": format!("of-{on}"), "creationTimestamp": day(on)},
        "spec": {"source": {"persistentVolumeClaimName": "data"}},
        "status": {"readyToUse": true, "creationTime": day(on)},
    })
}

fn snapshot(on: u8) -> Value {
    let labels = json!({keys::SCHEDULE_UID: "ours"});
    let ours = with(foreign(on), &["metadata", "labels"], labels);
    annotated(annotated(ours, keys::SLOT, day(on)), keys::CLAIM_UID, "now")
}

fn member(on: u8) -> Value {
    let group = format!("of-{on}");
    with(foreign(on), &["status", "volumeGroupSnapshotName"], group)
}

fn group(on: u8) -> Value {
    with(snapshot(on), &["kind"], "VolumeGroupSnapshot")
}

fn backup(on: u8, spec: &Value) -> Value {
    json!({
        "kind": "Backup",
        "metadata": {"namespace": "velero", "name": format!("velero-{on}"), "creationTimestamp": day(on)},
        "spec": spec,
        "status": {"phase": "Completed", "startTimestamp": day(on)},
    })
}

/// Stands for a kind that cannot be read.
fn hidden(kind: &str) -> Value {
    json!({"hidden": kind})
}

fn listed<T: View>(objects: &[Value], namespace: &str) -> Listed<T> {
    if objects.contains(&hidden(T::KIND.name)) {
        return Err(T::KIND);
    }
    let wanted =
        |it: &&Value| it["kind"] == T::KIND.name && it["metadata"]["namespace"] == namespace;
    let decode = |it: &Value| Arc::new(T::deserialize(it).unwrap());
    Ok(objects.iter().filter(wanted).map(decode).collect())
}

/// The first claim in `objects` takes the place of the usual one.
fn verdict(objects: &[Value]) -> Verdict {
    let limit = AgeLimit {
        now: "2026-04-20T12:00:00Z".parse().unwrap(),
        max_age: TimeSpan::from_secs(25 * 3600),
    };
    let objects = &[objects, &[claim()]].concat();
    let schedules = listed(objects, "velero").unwrap_or_default();
    let velero = Velero::new(&listed(objects, "velero"), &schedules, limit);
    let found = NamespaceObjects {
        schedules: listed(objects, "shop"),
        snapshots: listed(objects, "shop"),
        groups: listed(objects, "shop"),
    };
    Judge::new("shop", &found, &velero, limit).judge(&listed(objects, "shop").unwrap()[0])
}

#[track_caller]
fn check<const N: usize>(cases: [(Vec<Value>, Coverage); N]) {
    for (objects, expected) in cases {
        assert_eq!(verdict(&objects).coverage(), expected, "{}", json!(objects));
    }
}

#[test]
fn only_a_good_snapshot_of_this_very_claim_protects_it() {
    let unready = |it| with(it, &["status", "readyToUse"], false);
    let leaving = |it| with(it, &["metadata", "deletionTimestamp"], day(20));
    let late = |it| annotated(it, keys::DEADLINE, day(19));
    let of_predecessor = annotated(snapshot(20), keys::CLAIM_UID, "before");
    let created = "2026-04-20T03:00:00Z";
    let recreated = with(claim(), &["metadata", "creationTimestamp"], created);
    check([
        (vec![], Unprotected),
        (vec![schedule("@daily")], Stale),
        (vec![snapshot(20)], Protected),
        (vec![foreign(20)], Protected),
        (vec![unready(snapshot(20))], Unprotected),
        (vec![leaving(snapshot(20))], Unprotected),
        (vec![late(snapshot(20))], Unprotected),
        (vec![of_predecessor, schedule("@daily")], Stale),
        (vec![foreign(20), recreated], Unprotected),
        (vec![member(20), group(20)], Protected),
        (vec![member(20)], Unprotected),
        (vec![member(20), late(group(20))], Unprotected),
        (vec![unready(member(20)), group(20)], Unprotected),
    ]);
}

#[test]
fn an_older_snapshot_counts_for_two_intervals_of_its_own_schedule() {
    let groups = with(schedule("0 2 * * mon"), &["spec", "snapshots"], Value::Null);
    let groups = with(groups, &["spec", "groupSnapshot", "allClaims"], true);
    check([
        (vec![snapshot(19)], Unprotected),
        (vec![snapshot(19), schedule("0 2 * * *")], Protected),
        (vec![snapshot(18), schedule("0 2 * * *")], Stale),
        (vec![snapshot(17), schedule("0 2 * * mon-fri")], Protected),
        (vec![snapshot(16), schedule("0 2 * * mon-fri")], Stale),
        (vec![snapshot(18), schedule("@every 48h")], Protected),
        (vec![snapshot(2), schedule("@every 48h")], Stale),
        (vec![snapshot(19), schedule("nonsense")], Stale),
        (vec![foreign(19), schedule("@weekly")], Stale),
        (
            vec![foreign(18), snapshot(13), schedule("@weekly")],
            Protected,
        ),
        (vec![member(13), group(13), groups], Protected),
    ]);
}

#[test]
fn a_velero_backup_is_assumed_to_cover_its_namespaces_and_labels() {
    let all = || backup(20, &json!({}));
    let of = |name| backup(20, &json!({"includedNamespaces": [name]}));
    let app = |name| {
        backup(
            20,
            &json!({"labelSelector": {"matchLabels": {"app": name}}}),
        )
    };
    let excluded = ["metadata", "labels", "velero.io/exclude-from-backup"];
    let created = "2026-04-20T03:00:00Z";
    let recreated = with(claim(), &["metadata", "creationTimestamp"], created);
    let planned = json!({
        "kind": "BackupSchedule",
        "metadata": {"namespace": "velero", "name": "all", "uid": "ours"},
        "spec": {"schedule": "@weekly", "velero": {"template": {}}},
    });
    let weekly = annotated(backup(13, &json!({})), keys::SLOT, day(13));
    let weekly = with(weekly, &["metadata", "labels", keys::SCHEDULE_UID], "ours");
    check([
        (vec![all()], Assumed),
        (vec![all(), snapshot(20)], Protected),
        (vec![backup(18, &json!({}))], Unprotected),
        (
            vec![with(all(), &["status", "phase"], "PartiallyFailed")],
            Unprotected,
        ),
        (
            vec![with(all(), &["spec", "includedNamespaces"], 1)],
            Unprotected,
        ),
        (vec![of("web"), of("sh*")], Assumed),
        (vec![of("web")], Unprotected),
        (vec![of("sh[ai]p")], Unprotected),
        (
            vec![backup(20, &json!({"excludedNamespaces": ["s*"]}))],
            Unprotected,
        ),
        (vec![app("db")], Assumed),
        (vec![app("web")], Unprotected),
        (vec![all(), with(claim(), &excluded, "true")], Unprotected),
        (vec![all(), recreated], Unprotected),
        (vec![planned.clone()], Stale),
        (vec![planned, backup(18, &json!({})), weekly], Assumed),
    ]);
}

#[test]
fn an_exemption_comes_first_and_an_unreadable_kind_leaves_the_answer_open() {
    let opted_out = |reason| annotated(claim(), keys::NO_BACKUP, reason);
    let owned_by = |api: &str, kind: &str| {
        let owners = json!([{"apiVersion": api, "kind": kind}]);
        with(claim(), &["metadata", "ownerReferences"], owners)
    };
    let scratch = with(claim(), &["metadata", "labels", keys::RESTORE], "db");
    check([
        (vec![opted_out("a cache"), snapshot(20)], Exempt),
        (vec![opted_out("a cache"), hidden("VolumeSnapshot")], Exempt),
        (vec![opted_out(" False ")], Unprotected),
        (vec![owned_by("v1", "Pod")], Exempt),
        (vec![owned_by("apps/v1", "StatefulSet")], Unprotected),
        (vec![scratch], Exempt),
        (vec![hidden("VolumeSnapshot"), schedule("@daily")], Unknown),
        (vec![hidden("BackupSchedule")], Unknown),
        (vec![hidden("Backup")], Unknown),
        (vec![hidden("Backup"), snapshot(20)], Protected),
        (vec![hidden("VolumeGroupSnapshot"), member(20)], Unknown),
        (vec![hidden("VolumeGroupSnapshot")], Unprotected),
    ]);
}

#[test]
fn the_last_good_backup_is_named_however_old() {
    let failed = annotated(snapshot(20), keys::FLAW, "ClaimReplaced");
    let mut objects = vec![snapshot(3), failed, snapshot(5), backup(4, &json!({}))];
    assert_eq!(verdict(&objects).last_good.unwrap().name(), "of-5");
    objects.push(backup(6, &json!({})));
    assert_eq!(verdict(&objects).last_good.unwrap().name(), "velero-6");
}

#[test]
fn a_claim_that_no_class_can_snapshot_is_unsupported() {
    let classes = json!([{"metadata": {}, "driver": "rbd"}]);
    let classes: Vec<_> = serde_json::from_value(classes).unwrap();
    for (csi, expected) in [
        (json!({"driver": "rbd"}), Unprotected),
        (json!({"driver": "nfs"}), Unsupported),
        (Value::Null, Unsupported),
    ] {
        let volume = serde_json::from_value(json!({"spec": {"csi": csi}})).unwrap();
        let mut verdict = verdict(&[]);
        verdict.check_driver(&volume, &classes);
        assert_eq!(verdict.coverage(), expected, "{csi}");
    }
}

#[test]
fn a_group_that_lacks_a_member_or_another_clusters_backup_protects_nothing() {
    let of_size = |size| vec![member(20), annotated(group(20), keys::RUN_SIZE, size)];
    let own = backup(20, &json!({}));
    let synced = with(
        own.clone(),
        &["metadata", "creationTimestamp"],
        "2026-04-20T03:00:00Z",
    );
    check([
        (of_size("1"), Protected),
        (of_size("2"), Unprotected),
        (vec![own], Assumed),
        (vec![synced], Unprotected),
    ]);
}

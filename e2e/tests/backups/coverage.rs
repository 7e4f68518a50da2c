//! `backup coverage`, `backup adopt`, and what tenants may do with snapshots.

use holdkeeper_e2e::{Cluster, Object, Output, Value, eventually, eventually_eq, json};

use crate::backups::support::*;

const CLAIMS: &str = "holdkeeper_backup_claims";
const DROPPED: &str = "ClaimNoLongerSelected";

/// Each claim with its coverage, and whether the command exits 0.
#[track_caller]
pub fn coverage(cluster: &Cluster, args: &[&str]) -> (String, bool) {
    let output = cluster.cli(&[&["backup", "coverage", "-o", "json"], args].concat());
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert!(report["claims"].is_array(), "{output}");
    let row = |it: &Value| format!("{} {}", it.text("/name"), it.text("/coverage"));
    let rows: Vec<_> = report.items("/claims").iter().map(row).collect();
    (rows.join(", "), output.status.success())
}

#[test]
fn a_claim_that_loses_its_label_is_noticed_although_runs_succeed() {
    let cluster = cluster();
    add_claims(&cluster, &["kafka-0", "kafka-1"]);
    let unsupported = "kafka-0 Unsupported, kafka-1 Unsupported";
    assert_eq!(coverage(&cluster, &[]), (unsupported.into(), false));
    cluster.simulate_snapshots();
    cluster.apply(schedule(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.wait_metric(CLAIMS, &[("coverage", "Stale")], 2);

    run_now(&cluster, "first");
    let protected = "kafka-0 Protected, kafka-1 Protected";
    assert_eq!(coverage(&cluster, &["-A"]), (protected.into(), true));
    holdkeeper.wait_metric(CLAIMS, &[("coverage", "Protected")], 2);

    cluster.patch("pvc/kafka-1", "metadata: {labels: {app: null}}");
    let wait = cluster.wait_blocked(SCHEDULE, DROPPED);
    assert_eq!(wait.text("/subject/name"), "kafka-1");
    let snapshot = cluster
        .select(SNAPSHOTS, "holdkeeper.dev/claim=kafka-1")
        .remove(0);
    let text = cluster.cli(&["explain", "pvc/kafka-1"]).success();
    for words in [DROPPED, "backup coverage: Protected", snapshot.name()] {
        assert!(text.contains(words), "{words}: {text}");
    }

    let old = format!("{SNAPSHOTS}/{}", snapshot.name());
    cluster.annotate(&old, SLOT, LONG_AGO);
    let text = cluster.cli(&["backup", "coverage"]);
    assert_eq!(text.status.code(), Some(1));
    assert!(text.stdout.contains("no schedule selects it"), "{text}");
    holdkeeper.wait_metric(CLAIMS, &[("coverage", "Unprotected")], 1);
    cluster.set_flags(&[("backups.coverage-max-age", "9999d")]);
    assert_eq!(coverage(&cluster, &[]), (protected.into(), true));

    holdkeeper.settle();
    cluster.annotate("pvc/kafka-1", "holdkeeper.dev/no-backup", "a replica");
    cluster.wait_until(SCHEDULE, "has no wait", |it| it.waits().is_empty());
    holdkeeper.wait_metric(CLAIMS, &[("coverage", "Exempt")], 1);
    holdkeeper.assert_silent();
    let error = cluster
        .cli(&["backup", "coverage", "-n", "shoop"])
        .failure();
    assert!(error.contains("there is no namespace shoop"), "{error}");
}

#[test]
fn a_tenant_lists_and_holds_its_snapshots_and_changes_nothing_else() {
    let cluster = cluster();
    add_claims(&cluster, &["data", "logs"]);
    add_snapshot(&cluster, &cluster.apply(schedule(json!({}))), "01-01", true);
    cluster.apply(
        "
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: tenant}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
        subjects: [{kind: ServiceAccount, name: tenant}]
        ",
    );
    let kubeconfig = cluster.kubeconfig_for("tenant");
    let as_tenant = ["--kubeconfig", kubeconfig.to_str().unwrap()];
    let cli = |args: &[&str]| cluster.cli(&[&as_tenant, args].concat());
    let snapshot = "volumesnapshots/01-01";
    let patch = |patch: &Value| -> Output {
        let patch = patch.to_string();
        let args = [
            "patch",
            snapshot,
            "--dry-run=server",
            "--type=merge",
            "-p",
            &patch,
        ];
        cluster.kubectl(&[&as_tenant[..], &args].concat())
    };

    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "1"});
    for change in [
        json!({"metadata": {"labels": {"holdkeeper.dev/history-id": "mine"}}}),
        json!({"metadata": {"annotations": {SLOT: null}}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        json!({"spec": {"volumeSnapshotClassName": "other"}}),
    ] {
        eventually(&format!("{change} is refused"), || {
            let output = patch(&change);
            let is_refused = output.stderr.contains("only holdkeeper.dev/hold");
            is_refused.then_some(()).ok_or(output.to_string())
        });
    }
    cli(&["backup", "hold", "db", "--reason", "audit"]).success();
    assert!(cli(&["backup", "list", "db"]).success().contains("audit"));
    cli(&["backup", "unhold", "db", "--slot", "2015-01-01 02:00"]).success();
    assert_eq!(cluster.get(snapshot).annotation(HOLD), None);

    cluster.annotate(snapshot, HOLD, "true");
    cluster.annotate(snapshot, "holdkeeper.dev/shared-with", "staging");
    let error = patch(&json!({"metadata": {"annotations": {HOLD: null}}})).failure();
    assert!(error.contains("another namespace has a copy"), "{error}");

    // Velero is installed, and the tenant may not see what it has.
    cluster.annotate(snapshot, SLOT, &holdkeeper_e2e::now());
    let expected = ("data Protected, logs Unknown".into(), false);
    assert_eq!(coverage(&cluster, &as_tenant), expected);
}

#[test]
fn the_snapshots_of_snapscheduler_and_gemini_are_adopted_and_pruned() {
    let cluster = cluster();
    add_claims(&cluster, &["data"]);
    let of_snapscheduler = |schedule: &str, when: &str| json!({"labels": {"snapscheduler.backube/schedule": schedule, "snapscheduler.backube/when": when}});
    let of_gemini = json!({"annotations": {
        "app.kubernetes.io/managed-by": "gemini",
        "gemini.fairwinds.com/group": "data",
        "gemini.fairwinds.com/intervals": "1 day",
        "gemini.fairwinds.com/timestamp": "1420077600",
    }});
    for (name, metadata) in [
        ("data-1420077600", of_gemini),
        (
            "data-old-201502010200",
            of_snapscheduler("old", "201502010200"),
        ),
        (
            "data-old-201502020200",
            of_snapscheduler("old", "201502020200"),
        ),
        (
            "data-other-201502010200",
            of_snapscheduler("other", "201502010200"),
        ),
    ] {
        cluster.create(json!({
            "apiVersion": "snapshot.storage.k8s.io/v1",
            "kind": "VolumeSnapshot",
            "metadata": metadata.with(json!({"name": name})),
            "spec": {"source": {"persistentVolumeClaimName": "data"}},
        }));
        make_ready(&cluster, SNAPSHOTS, name);
    }
    cluster.apply(schedule(json!({"retention": {"last": 1}})));
    let holdkeeper = cluster.start_holdkeeper();
    let adopt = |args: &[&str]| cluster.cli(&[&["backup", "adopt", "db", "--from"], args].concat());

    let before = cluster.list(SNAPSHOTS);
    let text = adopt(&["snapscheduler/old", "--dry-run"]).success();
    assert!(text.contains("would adopt 2 snapshots"), "{text}");
    let error = adopt(&["gemini/old"]).failure();
    assert!(error.contains("no snapshot of gemini/old"), "{error}");
    assert_eq!(cluster.list(SNAPSHOTS), before);

    adopt(&["gemini/data", "--hold"]).success();
    adopt(&["snapscheduler/old"]).success();
    let kept = [
        "data-1420077600",
        "data-old-201502020200",
        "data-other-201502010200",
    ];
    eventually_eq("the older is pruned", kept, || cluster.names(SNAPSHOTS));
    let text = adopt(&["snapscheduler/old"]).success();
    assert!(text.contains("1 was adopted before"), "{text}");
    let text = cluster.cli(&["backup", "list", "db"]).success();
    for slot in ["2015-01-01T02:00:00Z", "2015-02-02T02:00:00Z"] {
        assert!(text.contains(slot), "{text}");
    }
    holdkeeper.assert_silent();
}

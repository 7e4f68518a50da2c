//! BackupPolicies.

use holdkeeper_e2e::{
    Api, Cluster, Object, Requests, Value, crash_test, eventually_eq, fixtures, json,
};

use crate::backups::coverage::coverage;
use crate::backups::support::*;
use crate::install::access::alone_with;
use crate::install::support::sample;

const POLICY: &str = "backuppolicy/db";
const FLAG: (&str, &str) = ("backups.policies", "true");

/// The sample, under the name that the other scenarios give their schedule.
fn policy(template: Value) -> Value {
    let spec = json!({"template": json!({"schedule": RARELY}).with(template)});
    named("db", sample("backups-policy")).with(json!({"spec": spec}))
}

fn set_tier(api: &Api, tier: &str) {
    let labels = json!({"metadata": {"labels": {"tier": tier}}});
    api.patch(&format!("namespace/{}", api.namespace()), labels);
}

/// A selected namespace with the claim `data`.
fn tenant(cluster: &Cluster, name: &str) -> Api {
    let api = cluster.add_namespace(&format!("{}-{name}", cluster.namespace()));
    set_tier(&api, "prod");
    add_claims(&api, &["data"]);
    api
}

/// backube/snapscheduler#181
#[test]
fn a_new_namespace_is_backed_up_with_only_the_flags_rights() {
    alone_with(
        "backups",
        &["--set=flags.backups.policies=true"],
        |cluster| {
            cluster.simulate_snapshots();
            cluster.apply(policy(json!({})));
            cluster.wait_reason(POLICY, "Ready", "NoSchedules");

            let shop = tenant(cluster, "shop");
            shop.apply(named("slow", fixtures::storage_class()));
            shop.apply(fixtures::claim("logs", "1Gi").with("spec: {storageClassName: slow}"));
            shop.wait_field("pvc/logs", "/status/phase", "Bound");
            let judged = || coverage(cluster, &["-n", shop.namespace()]).0;
            cluster.wait_field(POLICY, "/status/schedules", 1);
            assert_eq!(judged(), "data Stale, logs Unprotected");
            run_now(&shop, "first");
            assert_eq!(judged(), "data Protected, logs Unprotected");

            let first = shop.get(SCHEDULE);
            shop.delete("pvc/data");
            shop.wait_gone("pvc/data");
            shop.wait_blocked(SCHEDULE, "NoClaims");
            add_claims(&shop, &["data"]);
            assert_eq!(judged(), "data Stale, logs Unprotected");

            shop.patch(
                SCHEDULE,
                "spec: {suspend: true, retention: {maxAge: 9000d}}",
            );
            shop.wait_until(SCHEDULE, "is put back", |it| {
                it["spec"] == first["spec"] && it.uid() == first.uid()
            });
            shop.delete(SCHEDULE);
            shop.wait_until(SCHEDULE, "is made again", |it| it.uid() != first.uid());

            set_tier(&shop, "test");
            shop.wait_gone(SCHEDULE);
            cluster.wait_field(POLICY, "/status/namespaces", 0);
            assert_eq!(shop.list(SNAPSHOTS).len(), 1);
        },
    );
}

#[test]
fn a_policy_waits_for_its_flag_and_leaves_anothers_schedule_alone() {
    let cluster = cluster();
    let [taken, free] = ["a", "b"].map(|name| tenant(&cluster, name));
    let labelled = json!({"metadata": {"labels": {"holdkeeper.dev/policy": "db"}}});
    let theirs = taken.apply(schedule(json!({})).with(labelled));
    for (spec, words) in [
        (
            "template: {snapshots: null, velero: {template: {}}}",
            "velero: a policy",
        ),
        ("template: {retention: {maxAge: 6M}}", "minutes or months"),
        (
            "template: {snapshots: {storageClassNames: []}}",
            "storageClassNames",
        ),
        ("allNamespaces: true", "either namespaceSelector"),
    ] {
        let refusal = cluster.try_apply(policy(json!({})).with(format!("spec: {{{spec}}}")));
        assert!(refusal.unwrap_err().message.contains(words), "{spec}");
    }
    cluster.apply(policy(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    for kind in ["backuppolicies", "namespaces"] {
        assert_eq!(holdkeeper.proxy().count(Requests::to("list", kind)), 0);
    }
    let explain = || cluster.cli(&["explain", POLICY]).success();
    assert!(explain().contains("needs the flag backups.policies"));

    cluster.set_flags(&[FLAG, ("backups.dry-run", "true")]);
    let wait = cluster.wait_blocked(POLICY, "DryRun");
    assert_eq!(wait.text("/subject/namespace"), free.namespace());
    assert_eq!(free.find(SCHEDULE), None);

    cluster.set_flags(&[("backups.dry-run", "false")]);
    cluster.wait_field(POLICY, "/status/schedules", 1);
    let wait = cluster.wait_blocked(POLICY, "ScheduleNameTaken");
    assert_eq!(wait.text("/blocker/namespace"), taken.namespace());
    assert!(explain().contains("1 schedule in 2 selected namespaces"));
    assert!(
        cluster
            .cli(&["status"])
            .stdout
            .contains("ScheduleNameTaken")
    );
    holdkeeper.assert_silent();

    cluster.delete(POLICY);
    free.wait_gone(SCHEDULE);
    assert_eq!(taken.get(SCHEDULE)["spec"], theirs["spec"]);
}

#[test]
fn schedules_are_made_changed_and_deleted_through_a_crash() {
    crash_test(
        |cluster| {
            cluster.set_flags(&[FLAG]);
            let [stays, leaves] = ["a", "b"].map(|name| tenant(cluster, name));
            cluster.apply(policy(json!({})));
            cluster.start_holdkeeper();
            cluster.wait_field(POLICY, "/status/schedules", 2);
            set_tier(&leaves, "test");
            leaves.wait_gone(SCHEDULE);
            cluster.patch(POLICY, "spec: {template: {retention: {weekly: 8}}}");
            eventually_eq("the template is followed", 8, || {
                stays.get(SCHEDULE)["spec"]["retention"]["weekly"].clone()
            });
            cluster.wait_ready(POLICY);
        },
        |cluster| {
            let schedules = cluster.everywhere().list("backupschedules");
            let specs: Vec<_> = schedules.iter().map(|it| &it["spec"]).collect();
            let status = &cluster.get(POLICY)["status"];
            json!([
                specs,
                status["namespaces"],
                status["schedules"],
                status["waits"]
            ])
        },
    );
}

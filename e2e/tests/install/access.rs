//! What the chart's roles allow, as the API server judges it.

use holdkeeper_e2e::{Cluster, Object, Value, eventually, fixtures, json};

use crate::install::support::{borrowed, only, render, sample};

const ACCOUNT: &str = "narrow";

/// Gives [`ACCOUNT`] the rights, and the cluster the flags, that the chart has under some options.
fn install_narrowly(cluster: &Cluster, options: &[&str]) {
    for mut object in render(options)
        .into_iter()
        .filter(|o| o.name() == "holdkeeper")
    {
        match object.text("/kind") {
            "ConfigMap" => {}
            "Role" | "ClusterRole" => object["metadata"]["name"] = ACCOUNT.into(),
            "RoleBinding" | "ClusterRoleBinding" => {
                object["metadata"]["name"] = ACCOUNT.into();
                object["roleRef"]["name"] = ACCOUNT.into();
                object["subjects"][0]["name"] = ACCOUNT.into();
            }
            _ => continue,
        }
        cluster.apply(object);
    }
}

/// The other scenarios have every feature's rights, where one could hide another's gap.
fn alone(area: &str, story: impl FnOnce(&Cluster)) {
    alone_with(area, &[], story);
}

/// [`alone`], with more of the chart's options.
pub fn alone_with(area: &str, options: &[&str], story: impl FnOnce(&Cluster)) {
    let cluster = Cluster::start();
    install_narrowly(&cluster, &[&borrowed(&only(area)), options].concat());
    let holdkeeper = cluster.holdkeeper_as(ACCOUNT).start();
    story(&cluster);
    holdkeeper.assert_silent();
    let forbidden = [("state", "forbidden")];
    let metrics = holdkeeper.metrics();
    assert_eq!(metrics.count("holdkeeper_cache_watches", &forbidden), 0);

    // A controller that is off looks once for its CRD and for unfinished work.
    let looks = ["holdkeeper.dev", "\"secrets\"", "holdkeeper-updates"];
    for denial in holdkeeper.proxy().take_denials() {
        let reads = denial.contains("cannot get") || denial.contains("cannot list");
        assert!(
            reads && looks.iter().any(|look| denial.contains(look)),
            "{denial}"
        );
    }
}

fn run_db(cluster: &Cluster, class: Value) {
    cluster.apply(class);
    cluster.apply(fixtures::stateful_set("db", 1, &[("data", "10Gi")]));
    cluster.wait_ready("sts/db");
}

#[test]
fn volumes_works_with_only_its_own_rights() {
    alone("volumes", |cluster| {
        cluster.add_node("a");
        run_db(cluster, fixtures::storage_class());
        cluster.set_flags(&[("volumes.recreate-settle", "0s")]);
        cluster.apply(sample("volumes").with(json!({"spec": {"templateUpdate": "Recreate"}})));
        let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
        cluster.wait_field("sts/db", size, "20Gi");
        cluster.wait_ready("volumepolicy/db");
    });
}

#[test]
fn the_rights_for_power_and_medik8s_come_only_with_their_flags() {
    let rights = |options: &[&str]| {
        let mut roles = render(options);
        roles.retain(|it| {
            it.text("/kind").ends_with("Role") && it.name() != "holdkeeper-cluster-view"
        });
        json!(roles).to_string()
    };
    let by_default = rights(&[]);
    let asked_for = rights(&[
        "--set=flags.fencing.power=if-needed",
        "--set=flags.fencing.medik8s=true",
        "--set=flags.fencing.medik8s-lease-namespace=my-leases",
    ]);
    for text in [
        "nodepowers/status",
        "fenceremediations",
        "aggregate-to-ext-remediation",
        "my-leases",
    ] {
        assert!(
            !by_default.contains(text) && asked_for.contains(text),
            "{text}"
        );
    }
}

#[test]
fn fencing_works_with_only_its_own_rights() {
    alone("fencing", |cluster| {
        let node = cluster.add_node("worker-3");
        run_db(cluster, fixtures::ceph_storage_class());
        cluster.simulate_csi_addons();
        node.die();
        cluster.apply(sample("fencing").with(json!({"spec": {"addresses": ["10.0.0.13"]}})));
        cluster.wait_field("nodefence/worker-3", "/status/phase", "Fenced");
        eventually("the volume is detached", || {
            cluster.list("volumeattachments").is_empty()
        });
    });
}

#[test]
fn backups_works_with_only_its_own_rights() {
    alone("backups", |cluster| {
        cluster.add_node("a");
        run_db(cluster, fixtures::storage_class());
        cluster.simulate_snapshots();
        cluster.apply(sample("backups"));
        let schedule = "backupschedule/db-nightly";
        cluster.wait_field(schedule, "/status/lastRun/result", "Succeeded");
    });
}

#[test]
fn updates_works_with_only_its_own_rights() {
    alone("updates", |cluster| {
        cluster.add_node_with("a", json!({"metadata": {"labels": {"pool": "db"}}}));
        run_db(cluster, fixtures::storage_class());
        cluster.apply(sample("updates"));
        cluster.annotate("node/a", "update.holdkeeper.dev/requested", "kernel");
        cluster.wait_until("node/a", "is granted", |node| {
            node.annotation("update.holdkeeper.dev/granted").is_some()
        });
    });
}

#[test]
fn without_the_right_to_re_create_claims_still_grow() {
    let cluster = Cluster::start();
    let options = [
        "--set=rbac.statefulSetRecreation=false",
        "--set=flags.volumes.recreate-settle=0s",
    ];
    install_narrowly(&cluster, &options);
    cluster.add_node("a");
    run_db(&cluster, fixtures::storage_class());
    let before = cluster.get("sts/db");
    let holdkeeper = cluster.holdkeeper_as(ACCOUNT).start();

    cluster.apply(sample("volumes").with(json!({"spec": {"templateUpdate": "Recreate"}})));
    cluster.wait_field("pvc/data-db-0", "/status/capacity/storage", "20Gi");
    let stalled = cluster.wait_condition("volumepolicy/db", "Stalled", "True");
    assert!(stalled.text("/message").contains("forbidden"), "{stalled}");
    assert_eq!(cluster.get("sts/db").uid(), before.uid());
    assert!(cluster.system().names("secrets").is_empty());

    holdkeeper.terminate();
    assert!(!holdkeeper.proxy().take_denials().is_empty());
}

#[test]
#[should_panic(expected = "for want of a rule in charts/holdkeeper/permissions.yaml")]
fn a_missing_right_fails_a_scenario() {
    let cluster = Cluster::start();
    cluster.holdkeeper_as("powerless").spawn().wait_exit();
}

#[test]
fn only_the_namespaced_kinds_aggregate() {
    let cluster = Cluster::start();
    for role in ["view", "edit"] {
        // Bound across the cluster, where a rule for a cluster-scoped kind would take effect.
        cluster.apply(format!(
            "
            apiVersion: rbac.authorization.k8s.io/v1
            kind: ClusterRoleBinding
            metadata: {{name: people-who-{role}}}
            roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {role}}}
            subjects: [{{apiGroup: rbac.authorization.k8s.io, kind: User, name: {role}}}]
            "
        ));
    }
    let may = |user: &str, verb: &str, resource: &str| {
        let review = cluster.create(json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": {"group": "holdkeeper.dev", "resource": resource, "verb": verb}},
        }));
        review["status"]["allowed"] == true
    };
    for resource in ["volumepolicies", "backupschedules"] {
        eventually("the roles are aggregated", || {
            may("view", "list", resource) && may("edit", "create", resource)
        });
        assert!(!may("view", "create", resource));
    }
    for resource in ["backuppolicies", "nodefences", "nodeupdategroups"] {
        assert!(!may("edit", "create", resource) && !may("edit", "patch", resource));
    }
}

#[test]
fn a_quota_caps_a_tenants_snapshots() {
    const COUNT: &str = "count/volumesnapshots.snapshot.storage.k8s.io";
    let cluster = Cluster::start();
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class());
    cluster.apply(fixtures::stateful_set("db", 2, &[("data", "1Gi")]));
    cluster.wait_ready("sts/db");
    cluster.apply(json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "snapshots"},
        "spec": {"hard": {COUNT: "1"}},
    }));
    cluster.wait_until("resourcequota/snapshots", "is counted", |quota| {
        quota["status"]["used"][COUNT] == "0"
    });
    cluster.simulate_snapshots();
    let _holdkeeper = cluster.start_holdkeeper();

    cluster.apply(sample("backups"));
    cluster.wait_until("backupschedule/db-nightly", "names the quota", |schedule| {
        schedule["status"].to_string().contains("exceeded quota")
    });
    assert_eq!(cluster.list("volumesnapshots").len(), 1);
}

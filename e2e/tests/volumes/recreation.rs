//! `templateUpdate: Recreate`.

use holdkeeper_e2e::{Cluster, Holdkeeper, Object, Requests, Value, crash_test, eventually, json};

use crate::volumes::support::{
    POLICY, TEMPLATE_SIZE, capacities, db, db_owning_claims, grow_to, journals, keep, recreate_at,
    run, start, template_size, wait_claims_owned,
};

fn deletions() -> Requests {
    Requests::writes().resource("statefulsets").verb("delete")
}

fn creations() -> Requests {
    Requests::writes().resource("statefulsets").verb("create")
}

/// Who owns which fields, apart from the status.
fn managers(set: &Value) -> Vec<Value> {
    let entries = set.items("/metadata/managedFields").iter();
    entries
        .filter(|entry| entry["subresource"] != "status")
        .cloned()
        .collect()
}

/// Leaves `db` deleted and journaled for 15Gi, and Holdkeeper dead.
fn die_in_the_gap(cluster: &Cluster) -> Holdkeeper {
    let holdkeeper = start(cluster);
    let death = holdkeeper.kill_after(deletions());
    cluster.apply(recreate_at("15Gi"));
    death.wait_hits(1);
    holdkeeper.wait_exit();
    cluster.wait_gone("sts/db");
    holdkeeper
}

#[test]
fn a_crash_after_any_write_loses_nothing() {
    crash_test(
        |cluster| {
            let restarted = json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-02T03:04:05Z"}}}}});
            run(cluster, db_owning_claims().with(restarted));
            wait_claims_owned(cluster);
            keep(cluster, &["pod", "pvc"]);
            let before = cluster.get("sts/db");
            start(cluster);

            cluster.apply(recreate_at("15Gi"));
            cluster.wait_ready(POLICY);
            let after = cluster.get("sts/db");
            let mut expected = before.clone();
            *expected.pointer_mut(TEMPLATE_SIZE).unwrap() = json!("15Gi");
            assert_eq!(after["spec"], expected["spec"]);
            assert_eq!(capacities(cluster), ["15Gi"; 3]);
            assert_eq!(
                after["status"]["updateRevision"],
                before["status"]["updateRevision"]
            );
            assert_eq!(managers(&after), managers(&before));
            assert!(journals(cluster).is_empty());
            wait_claims_owned(cluster);
        },
        |cluster| json!([capacities(cluster), cluster.get("sts/db")["spec"]]),
    );
}

#[test]
fn a_second_recreation_waits_for_the_first_to_settle() {
    let cluster = Cluster::start();
    run(&cluster, db_owning_claims());
    wait_claims_owned(&cluster);
    keep(&cluster, &["pod", "pvc"]);
    cluster.invariant(
        "a StatefulSet that is going is no claim's only owner",
        &["sts", "pvc"],
        |state| {
            let living = state.find("sts/db").filter(|set| !set.is_terminating());
            state.list("pvc").iter().all(|claim| {
                let mut owners = claim.items("/metadata/ownerReferences").iter();
                owners.any(|owner| {
                    owner["kind"] == "Namespace"
                        || living.is_some_and(|set| owner["uid"] == set.uid())
                })
            })
        },
    );
    let holdkeeper = start(&cluster);
    let gap = holdkeeper.proxy().hold(creations());
    cluster.apply(recreate_at("15Gi"));
    gap.wait_hits(1);
    cluster.set_flags(&[("volumes.recreate-settle", "1h")]);
    cluster.apply(recreate_at("20Gi"));
    gap.lift();

    cluster.wait_blocked(POLICY, "Settling");
    assert_eq!(template_size(&cluster.get("sts/db")), "15Gi");
    cluster.set_flags(&[("volumes.recreate-settle", "1s")]);
    cluster.wait_ready(POLICY);
    let set = cluster.get("sts/db");
    assert_eq!(template_size(&set), "20Gi");
    assert_eq!(
        set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"],
        "Delete"
    );
    wait_claims_owned(&cluster);
    holdkeeper.assert_silent();
}

#[test]
fn claims_grow_at_once_and_the_template_after_the_rollout_and_without_an_owner() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["pvc"]);
    let partition =
        |at: u32| json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": at}}}});
    let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "example.invalid/app:2"}]}}}});
    let uid = cluster
        .patch("sts/db", partition(2).with(image))
        .uid()
        .to_owned();
    let holdkeeper = start(&cluster);

    cluster.apply(recreate_at("20Gi"));
    cluster.wait_field(POLICY, "/status/doneCount", 3);
    cluster.wait_reason(POLICY, "Ready", "RolloutInProgress");

    let owner = cluster.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": owner.uid(), "controller": true});
    cluster.patch(
        "sts/db",
        partition(0).with(json!({"metadata": {"ownerReferences": [owner]}})),
    );
    cluster.wait_field("sts/db", "/status/updatedReplicas", 3);
    cluster.wait_reason(POLICY, "Ready", "StatefulSetOwned");
    holdkeeper.settle();
    assert_eq!(cluster.get("sts/db").uid(), uid);

    cluster.patch("sts/db", json!({"metadata": {"ownerReferences": null}}));
    cluster.wait_ready(POLICY);
    assert_eq!(template_size(&cluster.get("sts/db")), "20Gi");
}

#[test]
fn retained_claims_grow_and_cause_no_second_recreation() {
    let cluster = Cluster::start();
    run(&cluster, db().with(json!({"spec": {"replicas": 5}})));
    cluster.patch("sts/db", json!({"spec": {"replicas": 3}}));
    cluster.wait_ready("sts/db");
    cluster.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/statefulsets.apps: 1}}}");
    cluster.wait_field(
        "resourcequota/q",
        "/status/used/count~1statefulsets.apps",
        "1",
    );
    keep(&cluster, &["pod", "pvc"]);
    let sets = cluster.record(&["sts"]);
    let holdkeeper = start(&cluster);

    cluster.apply(recreate_at("20Gi"));
    let policy = cluster.wait_ready(POLICY);
    assert_eq!(
        policy["status"]["states"],
        json!({"InSync": 3, "AwaitingMount": 2})
    );

    cluster.patch("sts/db", json!({"spec": {"replicas": 6}}));
    cluster.wait_field(POLICY, "/status/states/InSync", 6);
    holdkeeper.settle();
    assert_eq!(sets.created(), ["db"]);
    assert_eq!(
        holdkeeper
            .proxy()
            .count(Requests::writes().named("data-db-5")),
        0
    );
}

#[test]
fn a_key_from_the_template_is_changed_and_put_back_and_a_conflict_holds_up_no_size() {
    const LIMIT: &str = "resize.topolvm.io/storage_limit";
    let cluster = Cluster::start();
    let mut set = db();
    set["spec"]["volumeClaimTemplates"][0]["metadata"]["annotations"] = json!({LIMIT: "10Gi"});
    run(&cluster, set);
    cluster.annotate("pvc/data-db-2", LIMIT, "12Gi");
    let limits = || {
        let claims = cluster.list("pvc");
        let limit = |claim: &Value| claim.annotation(LIMIT).unwrap_or_default().to_owned();
        claims.iter().map(limit).collect::<Vec<_>>()
    };
    let holdkeeper = start(&cluster);

    let claims = json!([{"size": "20Gi", "annotations": {LIMIT: "50Gi"}}]);
    cluster.apply(recreate_at("20Gi").with(json!({"spec": {"claims": claims}})));
    cluster.wait_field("sts/db", TEMPLATE_SIZE, "20Gi");
    eventually("the journal is closed", || journals(&cluster).is_empty());
    let conflict = cluster.wait_blocked(POLICY, "MetadataConflict");
    assert_eq!(conflict["subject"]["name"], "data-db-2");
    assert_eq!(limits(), ["50Gi", "50Gi", "12Gi"]);
    cluster.wait_ready("sts/db");
    holdkeeper.assert_silent();

    cluster.apply(recreate_at("20Gi"));
    cluster.wait_ready(POLICY);
    assert_eq!(limits(), ["10Gi", "10Gi", "12Gi"]);
}

/// Argo CD prunes what has no owner, and counts a StatefulSet as the owner of its claims.
#[test]
fn no_pod_or_claim_is_without_an_owner_in_the_gap() {
    let cluster = Cluster::start();
    run(&cluster, db().with(json!({"spec": {"replicas": 4}})));
    cluster.patch("sts/db", json!({"spec": {"replicas": 3}}));
    cluster.wait_gone("pod/db-3");
    keep(&cluster, &["pod", "pvc"]);
    cluster.invariant("nothing can be pruned", &["sts", "pod", "pvc"], |state| {
        let has_no_owner = |object: &Value| object.items("/metadata/ownerReferences").is_empty();
        state.count("pod", has_no_owner) == 0
            && (state.find("sts/db").is_some() || state.count("pvc", has_no_owner) == 0)
    });
    let metadata = || {
        let objects = [cluster.list("pvc"), cluster.list("pod")].concat();
        let describe = |object: &Value| {
            let owners = object.items("/metadata/ownerReferences").iter();
            let owners: Vec<_> = owners.map(|owner| &owner["kind"]).collect();
            json!([
                owners,
                object.annotation("volumes.holdkeeper.dev/prune-guard")
            ])
        };
        objects.iter().map(describe).collect::<Vec<_>>()
    };
    let before = metadata();

    die_in_the_gap(&cluster).restart();
    cluster.wait_ready(POLICY);
    assert_eq!(metadata(), before);
}

#[test]
fn a_recreation_that_may_not_patch_pods_warns_and_goes_on() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["pod", "pvc"]);
    let holdkeeper = start(&cluster);
    holdkeeper
        .proxy()
        .answer(Requests::to("patch", "pods"), 403);

    cluster.apply(recreate_at("15Gi"));
    cluster.wait_ready(POLICY);
    assert_eq!(template_size(&cluster.get("sts/db")), "15Gi");
    cluster.wait_event("sts/db", "PruneGuardRefused");
}

#[test]
fn an_edit_just_before_the_deletion_survives() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = start(&cluster);
    let deletion = holdkeeper.proxy().hold(deletions());
    cluster.apply(recreate_at("15Gi"));
    deletion.wait_hits(1);
    cluster.annotate("sts/db", "late", "edit");
    deletion.lift();

    cluster.wait_ready(POLICY);
    let set = cluster.get("sts/db");
    assert_eq!(
        (template_size(&set), set.annotation("late")),
        ("15Gi", Some("edit"))
    );
}

#[test]
fn a_pod_that_the_cache_has_missed_holds_the_deletion_back() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let uid = cluster.get("sts/db").uid().to_owned();
    let holdkeeper = start(&cluster);
    cluster.apply(grow_to("15Gi"));
    cluster.wait_ready(POLICY);
    holdkeeper.proxy().freeze_watches("pods");
    cluster.kubelets().hold_terminating("db-1");
    cluster.delete("pod/db-1");

    cluster.apply(recreate_at("15Gi"));
    eventually("it has looked at the pods twice", || {
        let lists = holdkeeper.proxy().requests(Requests::to("list", "pods"));
        let mut lists = lists.iter().filter(|list| !list.namespace.is_empty());
        lists.nth(1).is_some()
    });
    assert_eq!(cluster.get("sts/db").uid(), uid);
    assert_eq!(holdkeeper.proxy().count(deletions()), 0);

    holdkeeper.proxy().thaw_watches("pods");
    cluster.kubelets().release("db-1");
    cluster.wait_ready(POLICY);
    assert_eq!(template_size(&cluster.get("sts/db")), "15Gi");
}

#[test]
fn a_later_namespace_of_the_same_name_does_not_get_the_stateful_set() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = die_in_the_gap(&cluster);
    let namespace = format!("namespace/{}", cluster.namespace());
    cluster.delete(&namespace);
    cluster.wait_gone(&namespace);
    cluster.add_namespace(cluster.namespace());

    holdkeeper.restart();
    eventually("the journal is closed", || journals(&cluster).is_empty());
    assert!(cluster.find("sts/db").is_none());
}

#[test]
fn a_journal_is_finished_although_the_controller_is_off_and_the_policy_gone() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["pod", "pvc"]);
    let holdkeeper = die_in_the_gap(&cluster);
    cluster.delete(POLICY);
    cluster.set_flags(&[("volumes.enabled", "false")]);

    holdkeeper.restart();
    cluster.wait_field("sts/db", TEMPLATE_SIZE, "15Gi");
    eventually("the journal is closed", || journals(&cluster).is_empty());
}

#[test]
fn a_journal_of_a_later_format_is_not_acted_on_although_its_fields_are_known() {
    const RECORD: &str = "volumes.holdkeeper.dev/recreation";
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = die_in_the_gap(&cluster);
    let (system, journal) = (cluster.system(), journals(&cluster).remove(0));
    let secret = format!("secret/{}", journal.name());
    let current = journal.annotation(RECORD).unwrap();
    let record: Value = serde_json::from_str(current).unwrap();
    let later = record.with(json!({"format": 2})).to_string();
    system.annotate(&secret, RECORD, &later);

    holdkeeper.restart();
    holdkeeper.settle();
    assert!(cluster.find("sts/db").is_none(), "the journal was acted on");
    cluster.wait_blocked(POLICY, "RecordUnknown");
    assert_eq!(system.get(&secret).annotation(RECORD), Some(&*later));

    system.annotate(&secret, RECORD, current);
    cluster.wait_field("sts/db", TEMPLATE_SIZE, "15Gi");
}

#[test]
fn a_journal_stays_out_of_backups_and_a_restored_one_brings_nothing_back() {
    const EXCLUDED: &str = "velero.io/exclude-from-backup";
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = die_in_the_gap(&cluster);
    let journal = journals(&cluster).remove(0);
    holdkeeper.restart();
    cluster.wait_ready(POLICY);
    for kind in ["sts", "pvc", "pod"] {
        assert!(cluster.select(kind, EXCLUDED).is_empty(), "{kind}");
    }
    cluster.delete(POLICY);
    cluster.delete("sts/db");

    let sets = cluster.record(&["sts"]);
    cluster
        .system()
        .create(journal.clone().with(json!({"metadata": {
            "uid": null,
            "resourceVersion": null,
            "labels": {"velero.io/restore-name": "everything"},
        }})));
    eventually("the journal is dropped", || journals(&cluster).is_empty());
    holdkeeper.settle();
    assert_eq!(sets.created(), [""; 0]);
    assert_eq!(journal.label(EXCLUDED), Some("true"));
}

#[test]
fn the_command_lists_a_journal_and_restores_it() {
    let cluster = Cluster::start();
    run(&cluster, db_owning_claims());
    wait_claims_owned(&cluster);
    keep(&cluster, &["pod", "pvc"]);
    let before = cluster.get("sts/db");
    die_in_the_gap(&cluster);

    let listed = cluster.cli(&["journal", "list"]).success();
    assert!(
        listed.contains(&format!("{}/db", cluster.namespace())) && listed.contains("Deleting"),
        "{listed}"
    );
    assert!(
        cluster
            .cli(&["journal", "restore", "other"])
            .failure()
            .contains("no journal")
    );
    cluster
        .cli(&["journal", "restore", "db", "-n", cluster.namespace()])
        .success();

    let after = cluster.wait_ready("sts/db");
    assert_eq!(
        (template_size(&after), managers(&after)),
        ("15Gi", managers(&before))
    );
    wait_claims_owned(&cluster);
    assert!(
        cluster
            .cli(&["journal", "list"])
            .success()
            .starts_with("No journals")
    );
}

#[test]
fn an_old_manifest_applied_in_the_gap_is_neither_overwritten_nor_fought() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["pod", "pvc"]);
    let holdkeeper = die_in_the_gap(&cluster);
    let theirs = cluster.apply(db());

    holdkeeper.restart();
    cluster.wait_reason(POLICY, "Ready", "RecreationOverruled");
    holdkeeper.assert_silent();
    assert_eq!(cluster.get("sts/db").uid(), theirs.uid());
    assert!(journals(&cluster).is_empty());
}

#[test]
fn a_stateful_set_that_someone_else_deletes_stays_deleted() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = start(&cluster);
    let death = holdkeeper.kill_after(Requests::to("create", "secrets"));
    cluster.apply(recreate_at("15Gi"));
    death.wait_hits(1);
    holdkeeper.wait_exit();
    cluster.delete("sts/db");

    holdkeeper.restart();
    eventually("the journal is closed", || journals(&cluster).is_empty());
    assert!(cluster.find("sts/db").is_none());
}

#[test]
fn nothing_is_deleted_whose_pod_template_admission_would_change() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["sts"]);
    let holdkeeper = start(&cluster);
    // Stands in for a webhook that injects something into new StatefulSets.
    let rehearsals = Requests::to("create", "statefulsets").named("holdkeeper-rehearsal");
    holdkeeper.proxy().rewrite(rehearsals, |set| {
        set["spec"]["template"]["metadata"]["labels"]["injected"] = json!("yes");
    });

    cluster.apply(recreate_at("15Gi"));
    cluster.wait_reason(POLICY, "Ready", "PodTemplateMutated");
    assert!(journals(&cluster).is_empty());
}

#[test]
fn nothing_is_deleted_that_admission_would_not_let_back() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["sts"]);
    cluster.apply("
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: frozen}
        spec:
          matchConstraints:
            resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [statefulsets]}]
          validations: [{expression: 'false', message: no new StatefulSets}]
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: frozen}
        spec: {policyName: frozen, validationActions: [Deny]}
    ");
    eventually("the ban is in force", || {
        cluster
            .try_create(db())
            .is_err_and(|refusal| refusal.code != 409)
    });
    start(&cluster);

    cluster.apply(recreate_at("15Gi"));
    let wait = cluster.wait_blocked(POLICY, "RequestRefused");
    assert!(
        wait.text("/message").contains("no new StatefulSets"),
        "{wait}"
    );
    assert!(journals(&cluster).is_empty());

    // The API server remembers admission policies for a moment, and the next scenario may come.
    cluster.delete(POLICY);
    cluster.delete("validatingadmissionpolicybinding/frozen");
    eventually("the ban is lifted", || {
        cluster
            .try_create(db())
            .is_err_and(|refusal| refusal.code == 409)
    });
}

#[test]
fn a_dry_run_tells_of_the_recreation_that_would_follow() {
    let cluster = Cluster::start();
    run(&cluster, db());
    cluster.set_flags(&[("volumes.dry-run", "true")]);
    cluster.start_holdkeeper();
    cluster.apply(recreate_at("20Gi"));
    let policy = cluster.wait_until(POLICY, "tells the whole plan", |policy| {
        let waits = policy["status"]["waits"].to_string();
        waits.contains("would request 20Gi")
            && waits.contains("would then be deleted and re-created")
    });
    assert_eq!(policy["status"]["conditions"][0]["reason"], "DryRun");
    assert_eq!(template_size(&cluster.get("sts/db")), "10Gi");
}

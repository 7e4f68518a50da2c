//! What the chart renders. No cluster is needed.

use std::collections::BTreeSet;

use holdkeeper_e2e::{Manifest, Object, Value, json, scratch_dir};

use crate::install::support::{
    OPTIONS, PROMETHEUS_OPERATOR, borrowed, helm, only, pick, read, render, texts, try_render,
};

fn everything() -> Vec<&'static str> {
    let flags = [
        "--set=flags.volumes.claim-deletion=true",
        "--set=flags.backups.serve-velero-schedules=true",
        "--set=flags.backups.policies=true",
        "--set=rbac.tenantHolds=true",
        "--set=flags.volumes.usage-source=kubelet",
        "--set=flags.updates.deckhouse=true",
        "--set=rbac.cephSecrets[0].namespace=rook-ceph,rbac.cephSecrets[0].name=rbd",
    ];
    [&OPTIONS[..], &PROMETHEUS_OPERATOR, &flags].concat()
}

/// What the controller may do across the cluster, as `verb resource`.
fn cluster_rights(options: &[&str]) -> BTreeSet<String> {
    let objects = render(options);
    let mut rights = BTreeSet::new();
    for rule in pick(&objects, "ClusterRole", "holdkeeper").items("/rules") {
        for resource in texts(rule, "/resources") {
            let verbs = texts(rule, "/verbs").into_iter();
            rights.extend(verbs.map(|verb| format!("{verb} {resource}")));
        }
    }
    rights
}

#[test]
fn it_passes_the_strict_lint() {
    helm(&["lint", "--strict"], &[]).success();
    helm(&["lint", "--strict"], &everything()).success();
}

#[test]
fn it_has_the_binarys_version() {
    let chart = read("charts/holdkeeper/Chart.yaml").document();
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn every_option_is_off_by_default() {
    let objects = render(&[]);
    let others: BTreeSet<_> = objects
        .iter()
        .filter(|object| !object.text("/apiVersion").starts_with("rbac."))
        .filter(|object| object["kind"] != "CustomResourceDefinition")
        .map(|object| format!("{}/{}", object.text("/kind"), object.name()))
        .collect();
    let expected = [
        "ConfigMap/holdkeeper",
        "Deployment/holdkeeper",
        "PodDisruptionBudget/holdkeeper",
        "Service/holdkeeper-metrics",
        "ServiceAccount/holdkeeper",
    ];
    assert_eq!(Vec::from_iter(others), expected);
}

#[test]
fn tenants_get_the_right_to_patch_snapshots_only_with_its_limit() {
    for (option, is_granted) in [
        ("rbac.tenantHolds=true,rbac.aggregate=false", true),
        ("replicas=2", false),
        ("rbac.tenantHolds=null", false),
        ("rbac.tenantHolds=true,flags.backups.enabled=false", false),
    ] {
        let objects = render(&["--set", option]);
        let role = pick(&objects, "ClusterRole", "holdkeeper-edit").to_string();
        let has_limit = objects.iter().any(|it| it.name() == "holdkeeper-holds");
        let found = (role.contains("volumesnapshots"), has_limit);
        assert_eq!(found, (is_granted, is_granted), "{option}");
    }
}

#[test]
fn a_mistyped_value_is_refused_by_name() {
    for (value, named) in [
        ("replica=3", "replica"),
        ("webhook.enable=true", "enable"),
        ("webhook.enabled=yes", "enabled"),
        ("flags.fencing.autoafter=5m", "autoafter"),
        ("flags.volumes.enabled=maybe", "enabled"),
        ("resources.request.cpu=1", "request"),
        ("rbac.alsoFor={volume}", "alsoFor"),
        ("rbac.cephSecrets[0].name=rbd", "namespace"),
        ("metrics.prometheusRule.without={NoLeader}", "without"),
    ] {
        let error = try_render(&["--set", value]).failure();
        assert!(
            error.contains("schema") && error.contains(named),
            "{value}: {error}"
        );
    }
}

#[test]
fn flags_are_read_as_people_type_them() {
    let flags = json!({
        "backups.enabled": " Off ",
        "updates": {"enabled": 0},
        "fencing": {"safe-drivers": ["a.example", "b.example"], "history": 1_000_000},
    });
    let option = format!("--set-json=flags={flags}");
    let expected = json!({
        "backups.enabled": " Off ",
        "updates.enabled": "0",
        "fencing.safe-drivers": "a.example,b.example",
        "fencing.history": "1000000",
    });
    assert_eq!(
        pick(&render(&[&option]), "ConfigMap", "holdkeeper")["data"],
        expected
    );
    let rights = cluster_rights(&[&option]);
    assert!(
        !rights.contains("create volumesnapshots") && !rights.contains("list nodeupdategroups")
    );
    assert!(rights.contains("list volumepolicies"));

    let twice = r#"--set-json=flags={"log.level": "info", "log": {"level": "debug"}}"#;
    assert!(try_render(&[twice]).failure().contains("set twice"));
}

#[test]
fn every_documented_value_of_a_flag_reaches_the_config_map_as_bare_yaml() {
    let page = read("docs/reference/flags.md");
    let rows = page.lines().filter(|line| line.starts_with("| `"));
    // The key, the default, and the values that the meaning quotes.
    let rows: Vec<Vec<_>> = rows
        .map(|row| row.split('`').skip(1).step_by(2).collect())
        .collect();
    assert!(rows.iter().filter(|row| row.contains(&"off")).count() >= 5);
    let dir = scratch_dir();
    let file = dir.path().join("values.yaml");
    for round in 1..rows.iter().map(Vec::len).max().unwrap() {
        let flags: Vec<_> = rows
            .iter()
            .filter_map(|row| Some((row[0], *row.get(round)?)))
            .collect();
        let lines = flags.iter().map(|(key, text)| format!("  {key}: {text}"));
        let values = format!("flags:\n{}", lines.collect::<Vec<_>>().join("\n"));
        std::fs::write(&file, values).unwrap();
        let objects = render(&["--values", file.to_str().unwrap()]);
        for (key, text) in flags {
            let data = &pick(&objects, "ConfigMap", "holdkeeper")["data"];
            assert_eq!(data[key], text, "{key}");
        }
    }
    for value in ["fencing.auto-after=true", "fencing.backend=false"] {
        try_render(&[&format!("--set=flags.{value}")]).failure();
    }
}

#[test]
fn values_that_the_release_lacked_can_be_set_or_missing() {
    let rules = "--set=metrics.prometheusRule.enabled=true";
    let set = render(&[
        rules,
        "--set=serviceAccount.annotations.role=ceph",
        "--set=metrics.prometheusRule.runbookBase=https://wiki.example/hk/",
    ]);
    let missing = "--set=serviceAccount=null,metrics.prometheusRule.runbookBase=null";
    for (objects, role, base) in [
        (set, Some("ceph"), "https://wiki.example/hk"),
        (render(&[rules, missing]), None, "docs"),
    ] {
        let account = pick(&objects, "ServiceAccount", "holdkeeper");
        assert_eq!(account.annotation("role"), role);
        let rule = pick(&objects, "PrometheusRule", "holdkeeper");
        assert_eq!(
            rule.text("/spec/groups/0/rules/0/annotations/runbook_url"),
            format!("{base}/runbooks.md#holdkeepernoleader")
        );
    }
}

#[test]
fn every_probe_allows_for_a_slow_node() {
    let objects = render(&[]);
    let pod = &pick(&objects, "Deployment", "holdkeeper")["spec"]["template"]["spec"];
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(pod["containers"][0][probe]["timeoutSeconds"], 5, "{probe}");
    }
}

#[test]
fn the_webhook_fails_open_and_the_agents_policy_fails_closed() {
    let objects = render(&OPTIONS);
    let configuration = pick(&objects, "MutatingWebhookConfiguration", "holdkeeper");
    assert_eq!(configuration.text("/webhooks/0/failurePolicy"), "Ignore");
    let policy = pick(&objects, "ValidatingAdmissionPolicy", "holdkeeper-agent");
    assert_eq!(policy.text("/spec/failurePolicy"), "Fail");
}

#[test]
fn everything_is_labelled() {
    for object in render(&everything()) {
        for key in ["name", "instance", "version", "component", "managed-by"] {
            let label = object.label(&format!("app.kubernetes.io/{key}"));
            assert!(label.is_some(), "no {key}: {}", object["metadata"]);
        }
    }
}

#[test]
fn no_role_has_a_wildcard_or_reaches_secrets_beyond_its_own() {
    let objects = render(&everything());
    let roles = objects.iter().filter(|o| o.text("/kind").ends_with("Role"));
    let mut secret_rules = 0;
    for role in roles {
        for rule in role.items("/rules") {
            assert!(!rule.to_string().contains('*'), "{rule}");
            if texts(rule, "/resources").contains(&"secrets") {
                secret_rules += 1;
                assert_eq!(role["kind"], "Role", "{rule}");
                let named = !rule.items("/resourceNames").is_empty();
                assert!(named || role.namespace() == "holdkeeper-system", "{rule}");
            }
        }
    }
    assert!(secret_rules > 0);
}

#[test]
fn each_source_of_usage_brings_only_its_own_rights() {
    let mentions = |flag: &str| {
        let text = Value::from(render(&[&format!("--set=flags.{flag}")])).to_string();
        let rights = [
            "nodes/stats",
            "serviceaccounts/token",
            "holdkeeper-usage",
            "holdkeeper-prometheus",
            "nodes/proxy",
        ];
        rights.map(|right| text.contains(&format!("\"{right}\"")))
    };
    assert_eq!(mentions("volumes.usage-source=off"), [false; 5]);
    assert_eq!(mentions("volumes.usage-source=prometheus"), [false; 5]);
    assert_eq!(
        mentions("volumes.usage-source=Kubelet"),
        [true, true, true, false, false]
    );
    assert_eq!(
        mentions("prometheus.url=http://p"),
        [false, false, false, true, false]
    );
}

#[test]
fn a_right_comes_only_with_its_feature() {
    let weighty = [
        ("create statefulsets", &["volumes"][..]),
        ("patch persistentvolumeclaims", &["volumes"]),
        ("create pods/eviction", &["volumes", "updates"]),
        ("patch nodes", &["fencing", "updates"]),
        ("create networkfences", &["fencing"]),
        ("delete volumesnapshots", &["backups"]),
        ("delete persistentvolumeclaims", &[]),
        ("patch mutatingwebhookconfigurations", &[]),
        ("patch schedules", &[]),
        ("delete backupschedules", &[]),
    ];
    for area in crate::install::support::AREAS {
        let rights = cluster_rights(&borrowed(&only(area)));
        for (right, areas) in weighty {
            let expected = areas.contains(&area);
            assert_eq!(rights.contains(right), expected, "{area}: {right}");
        }
    }
    let all = cluster_rights(&everything());
    assert!(weighty.iter().all(|(right, _)| all.contains(*right)));
    let modest = cluster_rights(&["--set=rbac.statefulSetRecreation=false"]);
    assert!(!modest.contains("create statefulsets") && !modest.contains("delete statefulsets"));
}

#[test]
fn the_monitoring_objects_hold_the_repositorys_alerts_and_dashboard() {
    let objects = render(&everything());
    assert_eq!(
        pick(&objects, "PrometheusRule", "holdkeeper")["spec"],
        read("config/monitoring/alerts.yaml").document()
    );
    let dashboard = pick(&objects, "ConfigMap", "holdkeeper-dashboard");
    assert_eq!(
        dashboard.text("/data/holdkeeper.json").trim(),
        read("config/monitoring/dashboard.json").trim()
    );

    let monitor = pick(&objects, "ServiceMonitor", "holdkeeper");
    let wanted = monitor["spec"]["selector"]["matchLabels"].as_object();
    let is_selected = |service: &&Value| {
        let mut labels = wanted.into_iter().flatten();
        service["kind"] == "Service"
            && labels.all(|(key, text)| service.label(key) == text.as_str())
    };
    let selected: Vec<_> = objects.iter().filter(is_selected).collect();
    assert_eq!(selected, [pick(&objects, "Service", "holdkeeper-metrics")]);
    assert_eq!(
        monitor.text("/spec/endpoints/0/port"),
        selected[0].text("/spec/ports/0/name")
    );
}

#[test]
fn alerts_can_be_left_out_and_labelled() {
    let objects = render(&[
        "--set=metrics.prometheusRule.enabled=true",
        "--set=metrics.prometheusRule.without={HoldkeeperNoLeader}",
        "--set=metrics.prometheusRule.alertLabels.team=storage",
    ]);
    let groups = pick(&objects, "PrometheusRule", "holdkeeper").items("/spec/groups");
    let rules: Vec<_> = groups.iter().flat_map(|g| g.items("/rules")).collect();
    assert!(!rules.is_empty());
    for rule in rules {
        assert_ne!(rule["alert"], "HoldkeeperNoLeader");
        assert_eq!(rule["labels"]["team"], "storage");
    }
}

#[test]
fn the_right_to_exec_is_bound_only_in_the_listed_namespaces() {
    let bindings = |options: &[&str]| -> Vec<_> {
        let objects = render(options);
        let may_exec = |role: &&Value| role["rules"].to_string().contains("pods/exec");
        let roles: Vec<_> = objects.iter().filter(may_exec).map(Object::name).collect();
        assert_eq!(roles, ["holdkeeper-hooks"]);
        let bound = objects
            .iter()
            .filter(|it| it["roleRef"]["name"] == roles[0]);
        bound
            .map(|it| format!("{} {}", it.text("/kind"), it.namespace()))
            .collect()
    };
    assert!(bindings(&[]).is_empty());
    let listed = bindings(&["--set=rbac.hookNamespaces={shop,web,shop}"]);
    assert_eq!(listed, ["RoleBinding shop", "RoleBinding web"]);
}

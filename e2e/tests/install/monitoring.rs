//! The alerts and the dashboard, against a real Prometheus that scrapes the binary.

use std::path::PathBuf;
use std::process::Command;

use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Cluster, Holdkeeper, Manifest, Object, Process, Requests, Usage, Value,
    eventually, find_tool, fixtures, free_port, json, skip, workspace,
};
use jiff::{SignedDuration, Timestamp};

use crate::install::support::{PROMETHEUS_OPERATOR, pick, read, render, sample};

/// Longer than any age that an alert waits for.
const LATER: SignedDuration = SignedDuration::from_hours(2);

fn alerts() -> Vec<Value> {
    let file = read("config/monitoring/alerts.yaml").document();
    let groups = file.items("/groups").iter();
    groups.flat_map(|g| g.items("/rules")).cloned().collect()
}

fn panels() -> Vec<Value> {
    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    dashboard.items("/panels").to_vec()
}

fn optional(program: &str) -> Option<PathBuf> {
    let path = find_tool(program);
    if path.is_none() {
        skip("promtool", &format!("{program} is not installed"));
    }
    path
}

struct Prometheus {
    url: String,
    promtool: PathBuf,
    _process: Process,
}

impl Prometheus {
    /// Scrapes as the chart's ServiceMonitor would have it, with the labels that the Operator adds.
    fn scraping(cluster: &Cluster, holdkeeper: &Holdkeeper, programs: (PathBuf, PathBuf)) -> Self {
        let chart = render(&PROMETHEUS_OPERATOR);
        let endpoint = &pick(&chart, "ServiceMonitor", "holdkeeper")["spec"]["endpoints"][0];
        let config = json!({"scrape_configs": [{
            "job_name": "holdkeeper",
            "scrape_interval": "1s",
            "honor_labels": endpoint["honorLabels"] == true,
            "static_configs": [{
                "targets": [holdkeeper.address().to_string()],
                "labels": {"namespace": CONTROLLER_NAMESPACE},
            }],
        }]});
        cluster.write_file("prometheus.yaml", &config.to_string());
        let address = format!("127.0.0.1:{}", free_port());
        let process = Process::spawn(
            cluster
                .command(programs.0)
                .current_dir(cluster.dir())
                .args(["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb"])
                .args([
                    "--query.lookback-delta=3h",
                    "--web.listen-address",
                    &address,
                ]),
        );
        Self {
            url: format!("http://{address}"),
            promtool: programs.1,
            _process: process,
        }
    }

    /// The label sets that a query yields some time from now.
    fn query(&self, query: &str, ahead: SignedDuration) -> Result<Vec<Value>, String> {
        let mut command = Command::new(&self.promtool);
        command
            .env_clear()
            .args(["query", "instant", "--format=json"]);
        command.arg(format!("--time={}", Timestamp::now() + ahead));
        let output = Process::run(command.args([&self.url, query]));
        let series: Vec<Value> =
            serde_json::from_str(&output.stdout).map_err(|_| output.to_string())?;
        Ok(series.iter().map(|one| one["metric"].clone()).collect())
    }

    #[track_caller]
    fn wait_series(&self, query: &str, ahead: SignedDuration) -> Vec<Value> {
        eventually(&format!("{query} yields a series"), || {
            let series = self.query(query, ahead)?;
            let found = Some(series).filter(|series| !series.is_empty());
            found.ok_or_else(|| "none".to_owned())
        })
    }

    #[track_caller]
    fn wait_none(&self, query: &str) {
        eventually(&format!("{query} yields nothing"), || {
            match self.query(query, SignedDuration::ZERO)?.as_slice() {
                [] => Ok(()),
                series => Err(format!("{series:?}")),
            }
        });
    }
}

/// Gives every controller some work and some trouble.
fn make_trouble(cluster: &Cluster) {
    cluster.set_flags(&[("backups.delete-retry", "soon")]);
    cluster.add_node("worker-3");
    cluster.apply(fixtures::ceph_storage_class());
    cluster.apply(fixtures::stateful_set("db", 1, &[("data", "10Gi")]));
    cluster.wait_ready("sts/db");

    cluster.csi().set_max_size("15Gi");
    cluster.apply(sample("volumes"));
    cluster.apply(sample("fencing"));

    let snapshotter = cluster.simulate_snapshots();
    cluster.apply(sample("backups"));
    let result = "/status/lastRun/result";
    cluster.wait_field("backupschedule/db-nightly", result, "Succeeded");
    pass_and_fail_a_drill(cluster);
    snapshotter.stop();
    cluster.apply(sample("backups").with(json!({
        "metadata": {"name": "failing"},
        "spec": {"historyID": "failing", "runTimeout": "1s"},
    })));
    lose_a_hold(cluster);

    cluster.add_node_with("b", json!({"metadata": {"labels": {"pool": "db"}}}));
    cluster.apply(sample("updates"));
    cluster.annotate("node/b", "update.holdkeeper.dev/requested", "kernel");

    // Its Secret is missing, so the check fails before anything is dialled.
    cluster.set_flags(&[("fencing.power", "if-needed")]);
    let local = json!({"metadata": {"name": "b"}, "spec": {"url": "https://127.0.0.1:1"}});
    cluster.apply(sample("fencing-power").with(local));
    // One node's failure halts a group, in which another waits behind a gate.
    let labels = json!({"pool": "gated"});
    let gates = json!([{"name": "alerts", "prometheus": {"query": "ALERTS"}}]);
    let spec = json!({"nodeSelector": {"matchLabels": labels}, "haltAfter": 1, "gates": gates});
    cluster.apply(sample("updates").with(json!({"metadata": {"name": "gated"}, "spec": spec})));
    for (node, keys) in [
        ("c", ["requested", "skip-gates", "failed"].as_slice()),
        ("d", &["requested"]),
    ] {
        cluster.add_node_with(node, json!({"metadata": {"labels": labels}}));
        for key in keys {
            cluster.annotate(
                &format!("node/{node}"),
                &format!("update.holdkeeper.dev/{key}"),
                "kernel",
            );
        }
    }

    let dead = cluster.add_node("dead");
    cluster.apply(fixtures::claim("logs", "1Gi"));
    cluster.apply(fixtures::pod("logs", "dead", &["logs"]));
    cluster.wait_ready("pod/logs");
    dead.die();
    let spec = json!({"schedule": "@every 1m", "suspend": true, "historyID": "suspended"});
    cluster.apply(sample("backups").with(json!({"metadata": {"name": "suspended"}, "spec": spec})));
}

fn pass_and_fail_a_drill(cluster: &Cluster) {
    const SCHEDULE: &str = "backupschedule/db-nightly";
    cluster.set_flags(&[("backups.restore", "true"), ("backups.min-interval", "1s")]);
    cluster.patch(SCHEDULE, "spec: {verify: {schedule: '@every 5s'}}");
    cluster.wait_condition(SCHEDULE, "Verified", "True");
    let broken = "spec: {verify: {storageClassName: absent, timeout: 1s}}";
    cluster.patch(SCHEDULE, broken);
    cluster.wait_condition(SCHEDULE, "Verified", "False");
}

/// One claim is at its ceiling, one fills, and one has no usage.
fn make_trouble_with_usage(cluster: &Cluster) -> Usage {
    cluster.add_node("busy");
    let labels = json!({"grows": "yes"});
    let names = ["full", "filling", "unknown"];
    for name in names {
        cluster.apply(fixtures::claim(name, "1Gi").with(json!({"metadata": {"labels": labels}})));
    }
    cluster.apply(fixtures::pod("busy", "busy", &names));
    cluster.wait_ready("pod/busy");
    let spec = json!({"statefulSetName": null, "claimSelector": {"matchLabels": labels}, "claims": [{"autoGrow": {"maxSize": "1Gi"}}]});
    cluster.apply(sample("volumes").with(json!({"metadata": {"name": "growing"}, "spec": spec})));
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[
        ("volumes.usage-interval", "500ms"),
        ("volumes.forecast-window", "10s"),
    ]);
    usage.fill("full", 90);
    usage.write("filling", "1Mi");
    usage.distort("unknown", json!({"usedBytes": null}));
    usage
}

/// The labels that a summary or a legend quotes, each between `before` and `}}`.
fn quoted<'a>(text: &'a str, before: &'a str) -> impl Iterator<Item = &'a str> {
    let rests = text.split(before).skip(1);
    rests.filter_map(|rest| Some(rest.split_once("}}")?.0.trim()))
}

fn assert_documented(holdkeeper: &Holdkeeper) {
    let reference = read("docs/reference/metrics.md");
    let scrape = holdkeeper.metrics().text;
    for family in scrape.lines().filter_map(|l| l.strip_prefix("# TYPE ")) {
        let (name, kind) = family.split_once(' ').unwrap();
        let row = format!("| `{name}` | {kind} |");
        assert!(reference.contains(&row), "no METRICS list has {family}");
    }
}

#[test]
fn every_alert_and_panel_finds_its_series() {
    let Some(programs) = optional("prometheus").zip(optional("promtool")) else {
        return;
    };
    let cluster = Cluster::start();
    let launch = cluster.holdkeeper();
    let restores = Requests::all().resource("restores");
    launch.proxy().answer(restores, 403);
    let holdkeeper = launch.start();
    let prometheus = Prometheus::scraping(&cluster, &holdkeeper, programs);
    make_trouble(&cluster);
    let _usage = make_trouble_with_usage(&cluster);

    let (leaderless, others): (Vec<_>, _) = alerts()
        .into_iter()
        .partition(|alert| alert["alert"] == "HoldkeeperNoLeader");
    for alert in others {
        let mut query = alert.text("/expr").to_owned();
        if alert["alert"] == "HoldkeeperBackupOverdue" {
            // Holdkeeper's own clock sets this age, and cannot be put forward.
            query = query.replace("> 900", ">= 0");
        }
        let series = prometheus.wait_series(&query, LATER);
        for label in quoted(alert.text("/annotations/summary"), "$labels.") {
            assert!(series[0][label].is_string(), "{query} has no {label}");
        }
    }
    for target in panels().iter().flat_map(|panel| panel.items("/targets")) {
        let query = target.text("/expr").replace("$job", "holdkeeper");
        let query = query.replace("$__rate_interval", "5m");
        let series = prometheus.wait_series(&query, SignedDuration::ZERO);
        for label in quoted(target.text("/legendFormat"), "{{") {
            assert!(series[0][label].is_string(), "{query} has no {label}");
        }
    }
    assert_documented(&holdkeeper);

    // A series has its object's namespace, and goes with that object.
    let of_objects = format!(r#"{{namespace="{}"}}"#, cluster.namespace());
    prometheus.wait_series(&of_objects, SignedDuration::ZERO);
    // Only the snapshot controller takes its finalizers off a deleted snapshot.
    cluster.simulate_snapshots();
    let kinds = "holdkeeper,volumesnapshots,nodes,statefulsets,pods,pvc";
    cluster
        .kubectl(&["delete", kinds, "--all", "--wait=false", "--force"])
        .success();
    prometheus.wait_none(&of_objects);
    prometheus.wait_none(r#"{node!=""} or {group!=""} or holdkeeper_resource_ready"#);

    let leaderless = leaderless[0].text("/expr");
    prometheus.wait_none(leaderless);
    holdkeeper.terminate();
    prometheus.wait_series(leaderless, SignedDuration::ZERO);
}

#[test]
fn the_alerts_pass_their_promtool_tests() {
    let Some(promtool) = optional("promtool") else {
        return;
    };
    let tests = workspace().join("config/monitoring/alerts.test.yaml");
    Process::run(Command::new(promtool).args(["test", "rules"]).arg(tests)).success();
}

#[test]
fn every_alert_has_a_runbook_entry_and_fires_in_a_test() {
    let runbooks = read("docs/runbooks.md");
    let tests = read("config/monitoring/alerts.test.yaml").document();
    for alert in alerts() {
        let name = alert.text("/alert");
        assert!(runbooks.contains(&format!("\n## {name}\n")), "{name}");
        let link = format!("docs/runbooks.md#{}", name.to_lowercase());
        assert_eq!(alert.text("/annotations/runbook"), link);
        assert_eq!(alert.text("/annotations/runbook_url"), link);
        let mut cases = (tests.items("/tests").iter()).flat_map(|t| t.items("/alert_rule_test"));
        let fires = cases.any(|c| c["alertname"] == name && !c.items("/exp_alerts").is_empty());
        assert!(fires, "{name} fires in no test");
    }
}

#[test]
fn the_dashboard_has_a_row_for_each_controller() {
    let panels = panels();
    let rows = panels.iter().filter(|panel| panel["type"] == "row");
    let titles: Vec<_> = rows.map(|row| row.text("/title").to_lowercase()).collect();
    assert_eq!(titles[1..], crate::install::support::AREAS);
}

/// Leaves a pod that has not been seen to thaw. It needs the snapshot controller to be stopped.
fn lose_a_hold(cluster: &Cluster) {
    let labels = json!({"app": "held"});
    cluster.apply(fixtures::claim("held", "1Gi").with(json!({"metadata": {"labels": labels}})));
    let hook = json!({"metadata": {"annotations": {"hooks.holdkeeper.dev/after": r#"["true"]"#}}});
    cluster.apply(fixtures::pod("held", "worker-3", &["held"]).with(hook));
    cluster.wait_ready("pod/held");
    let containers = cluster.simulate_containers();
    cluster.bind_to_holdkeeper("holdkeeper-hooks");
    let snapshots = json!({"claimSelector": {"matchLabels": labels}});
    let spec = json!({"runOnCreate": true, "snapshots": snapshots, "hooks": {"maxHold": "10m"}});
    cluster.apply(sample("backups-hooks").with(json!({"spec": spec})));
    let schedule = "backupschedule/db-consistent";
    cluster.wait_field(schedule, "/status/runs/0/parts/0/state", "Created");
    containers.drop_streams();
    cluster.wait_blocked(schedule, "ThawFailed");
}

//! PostgreSQL's volume is filled to three times its first size, and grows in time.

use std::fs;
use std::time::{Duration, Instant};

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Object, Process, Prometheus, Value, bytes, eventually_within, fixtures,
    json, tool, workspace,
};

use crate::support::{add_policy, assert_nothing_lost, prompt_kubelet, say};

const POLICY: &str = "volumepolicy/db";
const TEMPLATE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";

/// Allocates 3Gi beside the database: 8Mi a second at first, and then 16Mi. It takes no notice of
/// the volume's size, and ends at the first error. Real writes would be too slow on an emulated CPU.
const FILL: &str = "set -e; for n in $(seq 96); do
    fallocate -l 32M /data/ballast-$n; if [ $n -le 28 ]; then sleep 4; else sleep 2; fi
done";

pub fn play() {
    say("Starting a machine");
    let lab = Lab::start_with(1, &prompt_kubelet());
    say("It is Ready; installing the chart");
    lab.apply(postgres("db", 1, fixtures::CLASS));
    lab.install(&[
        "replicas=1",
        "flags.volumes.usage-source=kubelet",
        "flags.volumes.usage-interval=5s",
    ]);
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    let identity = || {
        let started = database.query("SELECT pg_postmaster_start_time()::text");
        (
            lab.get("pod/db-0").uid().to_owned(),
            started[0].get::<_, String>(0),
        )
    };
    let before = identity();
    say("PostgreSQL takes writes");

    // The threshold is low, since the volume fills in two minutes.
    let rule = json!({"maxSize": "4Gi", "usedPercent": 25, "step": "100%"});
    add_policy(&lab, &json!({"autoGrow": rule}));
    eventually_within(
        Duration::from_mins(3),
        "the kubelet's figures arrive",
        || {
            let state = State::read(&lab);
            state.usage["usedRatio"].as_f64().ok_or(state.text)
        },
    );
    say("Holdkeeper has a sample; filling the volume");
    let prometheus = fill(&lab);

    let used = lab
        .kubectl(&["exec", "db-0", "--", "df", "--output=used", "-B1", "/data"])
        .success();
    let used = bytes(used.split_whitespace().last().expect("a size"));
    assert!(used >= bytes("3Gi"), "only {used} bytes are used");
    let alert = r#"ALERTS{alertname="HoldkeeperVolumeAtMaxSize", alertstate="firing"}"#;
    eventually_within(Duration::from_secs(90), "the alert fires", || {
        !prometheus.query(alert).is_empty()
    });
    say(format!("{} MiB are used, and the alert fires", used >> 20));
    eventually_within(Duration::from_mins(1), "the template has followed", || {
        lab.find("sts/db")
            .is_some_and(|set| set.text(TEMPLATE) == "4Gi")
    });
    assert_eq!(identity(), before, "PostgreSQL was restarted");
    let record = writer.stop();
    assert_eq!(record.failed(), 0, "the writer was interrupted");
    assert_nothing_lost(&record, &database);
    print!("{}", lab.cli(&["usage"]).success());
}

/// Returns a Prometheus with the alerts, which has had Holdkeeper's waits since the ceiling.
fn fill(lab: &Lab) -> Prometheus {
    let filler = Process::spawn(
        lab.command(tool("kubectl"))
            .args(["exec", "db-0", "--", "sh", "-c", FILL]),
    );
    let (mut prometheus, mut next_report) = (None, Instant::now());
    eventually_within(Duration::from_mins(8), "3Gi are written", || {
        if Instant::now() >= next_report {
            next_report = Instant::now() + Duration::from_secs(10);
            let state = State::read(lab);
            say(&state.text);
            if state.is_at_max_size && prometheus.is_none() {
                prometheus = Some(watch_alerts(lab));
            }
        }
        filler.exit_status()
    });
    filler.wait().success();
    prometheus.expect("the claim has reached its maxSize")
}

fn watch_alerts(lab: &Lab) -> Prometheus {
    let rules = fs::read_to_string(workspace().join("config/monitoring/alerts.yaml"));
    let prometheus =
        Prometheus::start(&rules.expect("read the alerts")).expect("Prometheus is installed");
    let pod = lab.system().names("pods").remove(0);
    let path = format!("/api/v1/namespaces/{CONTROLLER_NAMESPACE}/pods/{pod}:8080/proxy/metrics");
    let metrics = lab.kubectl(&["get", "--raw", &path]).success();
    let waits = metrics
        .lines()
        .filter(|line| line.starts_with("holdkeeper_waits"));
    prometheus.expose(&waits.collect::<Vec<_>>().join("\n"));
    prometheus
}

struct State {
    /// The claim's row in `holdkeeper usage`.
    usage: Value,
    is_at_max_size: bool,
    text: String,
}

impl State {
    fn read(lab: &Lab) -> Self {
        let output = lab.cli(&["usage", "-o", "json"]);
        let usage =
            serde_json::from_str::<Value>(&output.stdout).unwrap_or_default()["claims"][0].clone();
        let policy = lab.get(POLICY);
        let waits = policy.waits().iter();
        let waits: Vec<_> = waits
            .map(|it| format!("{}: {}", it.text("/reason"), it.text("/message")))
            .collect();
        let used = usage["usedRatio"].as_f64().unwrap_or(f64::NAN) * 100.0;
        Self {
            text: format!(
                "{used:.0}% of {} used {waits:?} {}",
                usage.text("/size"),
                output.stderr.trim()
            ),
            is_at_max_size: policy
                .waits()
                .iter()
                .any(|wait| wait["reason"] == "AtMaxSize"),
            usage,
        }
    }
}

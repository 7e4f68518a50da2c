//! Renders the chart, and reads the repository's files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Manifest, Object, Output, Process, Value, setting, tool, workspace,
};

pub const CHART: &str = "charts/holdkeeper";
pub const AREAS: [&str; 4] = ["volumes", "fencing", "backups", "updates"];

/// Every option that Kubernetes' own kinds suffice for.
pub const OPTIONS: [&str; 8] = [
    "--set=agent.enabled=true",
    "--set=fleetLock.enabled=true",
    "--set=flags.fencing.attachment-gate=true",
    "--set=metrics.dashboard.enabled=true",
    "--set=networkPolicy.enabled=true",
    "--set=priorityClassName=system-cluster-critical",
    "--set=webhook.enabled=true",
    // Matches nothing: the API server must never dial the Service's address.
    "--set=webhook.namespaceSelector.matchLabels.webhook=never",
];
pub const PROMETHEUS_OPERATOR: [&str; 2] = [
    "--set=metrics.serviceMonitor.enabled=true",
    "--set=metrics.prometheusRule.enabled=true",
];

pub fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The folder that `make release` wrote, if `HOLDKEEPER_DIST` names one.
pub fn dist() -> Option<PathBuf> {
    setting::<PathBuf>("HOLDKEEPER_DIST").map(|folder| workspace().join(folder))
}

/// The path of one of its files, by what follows the version in its name.
pub fn release_file(suffix: &str) -> Option<String> {
    let name = format!("holdkeeper-{}{suffix}", env!("CARGO_PKG_VERSION"));
    Some(dist()?.join(name).display().to_string())
}

pub fn sample(name: &str) -> Value {
    read(&format!("config/samples/{name}.yaml")).document()
}

/// Runs a helm command that needs no cluster.
pub fn helm(command: &[&str], options: &[&str]) -> Output {
    Process::run(
        Command::new(tool("helm"))
            .current_dir(workspace())
            .env("KUBECONFIG", "/dev/null")
            .args(command)
            .args([CHART, "--namespace", CONTROLLER_NAMESPACE])
            .args(options),
    )
}

pub fn try_render(options: &[&str]) -> Output {
    helm(&["template", "holdkeeper"], options)
}

#[track_caller]
pub fn render(options: &[&str]) -> Vec<Value> {
    try_render(options).success().documents()
}

#[track_caller]
pub fn pick<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects
        .iter()
        .find(|object| object["kind"] == kind && object.name() == name);
    found.unwrap_or_else(|| panic!("the chart has no {kind} {name}"))
}

pub fn texts<'a>(value: &'a Value, pointer: &str) -> Vec<&'a str> {
    let items = value.items(pointer).iter();
    items.filter_map(Value::as_str).collect()
}

/// The options that switch off every controller but one.
pub fn only(area: &str) -> Vec<String> {
    let switch = |other| format!("--set=flags.{other}.enabled={}", other == area);
    AREAS.map(switch).into()
}

pub fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

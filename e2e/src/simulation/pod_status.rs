//! The status of a pod in each of its states. Each keeps the conditions that others own.

use serde_json::{Value, json};

use crate::object::{Object, now};

const ENDED_FOR: &str = "/status/containerStatuses/0/state/terminated/reason";

/// Whether its containers run.
pub(super) fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && !is_interrupted(pod)
}

/// Whether a reboot has ended its containers.
pub(super) fn is_interrupted(pod: &Value) -> bool {
    pod.text(ENDED_FOR) == "Unknown"
}

pub(super) fn has_ended(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

pub(super) fn running(pod: &Value, ready: bool) -> Value {
    let restarts = restarts(pod) + u64::from(is_interrupted(pod));
    let state = json!({"running": {"startedAt": now()}});
    status(pod, "Running", ready, &state, restarts)
}

/// As the node lifecycle controller leaves a pod on a node that it cannot reach.
pub(super) fn unready(pod: &Value) -> Value {
    json!({"conditions": conditions(pod, &[("Ready", false)])})
}

pub(super) fn interrupted(pod: &Value) -> Value {
    let state = terminated(255, "Unknown");
    status(pod, "Running", false, &state, restarts(pod))
}

pub(super) fn succeeded(pod: &Value) -> Value {
    let state = terminated(0, "Completed");
    status(pod, "Succeeded", false, &state, restarts(pod))
}

pub(super) fn failed(pod: &Value) -> Value {
    let state = terminated(137, "Error");
    status(pod, "Failed", false, &state, restarts(pod))
}

/// After its container has failed under `restartPolicy: OnFailure`.
pub(crate) fn restarted(pod: &Value) -> Value {
    let state = json!({"running": {"startedAt": now()}});
    status(pod, "Running", true, &state, restarts(pod) + 1)
}

fn terminated(code: u8, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}})
}

fn restarts(pod: &Value) -> u64 {
    let count = &pod["status"]["containerStatuses"][0]["restartCount"];
    count.as_u64().unwrap_or(0)
}

fn conditions(pod: &Value, own: &[(&str, bool)]) -> Vec<Value> {
    let mut conditions = pod.items("/status/conditions").to_vec();
    for &(kind, holds) in own {
        if pod.condition(kind).is_none() || pod.is(kind) != holds {
            let status = if holds { "True" } else { "False" };
            conditions.retain(|condition| condition["type"] != kind);
            conditions.push(json!({"type": kind, "status": status, "lastTransitionTime": now()}));
        }
    }
    conditions
}

fn status(pod: &Value, phase: &str, ready: bool, state: &Value, restarts: u64) -> Value {
    let own = [
        ("Initialized", true),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let started = pod["status"]["startTime"]
        .as_str()
        .map_or_else(now, str::to_owned);
    let container = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": restarts,
            "containerID": format!("containerd://{}-{}-{restarts}", pod.uid(), container.text("/name")),
            "ready": ready, "started": state.get("running").is_some(), "state": state,
        })
    };
    let containers: Vec<_> = pod
        .items("/spec/containers")
        .iter()
        .map(container)
        .collect();
    json!({"phase": phase, "startTime": started, "conditions": conditions(pod, &own), "containerStatuses": containers})
}

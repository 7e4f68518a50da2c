use holdkeeper_api::fencing::Fence;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const NOW: &str = "2026-01-02T02:00:40Z";

fn object(kind: &str, key: &str) -> ObjectRef {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    ObjectRef {
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    }
}

fn wait(subject: &ObjectRef, reason: &str, blocker: Option<&ObjectRef>) -> Value {
    json!({
        "subject": subject, "reason": reason, "severity": "Progress", "message": "it waits",
        "remedy": "Be patient.", "blocker": blocker, "since": "2026-01-02T02:00:30Z",
    })
}

fn resource<T: DeserializeOwned>(key: &str, spec: &Value, mut status: Value) -> T {
    let ObjectRef {
        namespace, name, ..
    } = object("", key);
    status["observedGeneration"] = 1.into();
    let metadata = json!({"namespace": namespace, "name": name, "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn state() -> ClusterState {
    ClusterState {
        now: NOW.parse().unwrap(),
        ..ClusterState::default()
    }
}

fn text(subject: &ObjectRef, state: &ClusterState) -> String {
    let mut screen = Screen::default();
    Explanation::of(subject, state).show(&mut screen);
    screen.text
}

#[test]
fn the_chain_leads_from_a_node_through_another_to_a_run() {
    let (a, b) = (object("Node", "a"), object("Node", "b"));
    let schedule = object("BackupSchedule", "shop/nightly");
    let mut for_snapshot = wait(&b, "SnapshotInProgress", Some(&schedule));
    for_snapshot["deadline"] = "2026-01-02T02:30:00Z".into();
    let waits = json!({"waits": [wait(&a, "BudgetFull", Some(&b)), for_snapshot]});
    let run = json!({
        "slot": "2026-01-02T02:00:00Z", "started": "2026-01-02T02:00:00Z", "kind": "VolumeSnapshot",
        "parts": [{"name": "s", "state": "Created"}],
    });
    let spec = json!({"schedule": "@daily", "snapshots": {"allClaims": true}});
    let state = ClusterState {
        groups: vec![
            resource("db", &json!({}), waits.clone()),
            resource("all", &json!({}), waits),
        ],
        schedules: vec![resource("shop/nightly", &spec, json!({"runs": [run]}))],
        ..state()
    };
    assert_eq!(
        text(&a, &state),
        "\
Node a is waiting
  BudgetFull: it waits
    recorded by NodeUpdateGroup db for 10s
    to clear it: Be patient.
    behind Node b
      SnapshotInProgress: it waits
        recorded by NodeUpdateGroup db for 10s
        ends by 2026-01-02T02:30:00Z (in 29m20s) at the latest
        to clear it: Be patient.
        behind BackupSchedule shop/nightly
          a run started 40s ago, with 1 backup to go
          no run planned, no success yet
"
    );
}

#[test]
fn waits_that_name_each_other_end_the_chain() {
    let (a, b) = (object("Node", "a"), object("Node", "b"));
    let waits = json!({"waits": [wait(&a, "One", Some(&b)), wait(&b, "Two", Some(&a))]});
    let state = ClusterState {
        groups: vec![resource("db", &json!({}), waits)],
        ..state()
    };
    let text = text(&a, &state);
    assert_eq!(text.matches("One:").count(), 1, "{text}");
    assert!(text.ends_with("behind Node a\n"), "{text}");
}

#[test]
fn a_stateful_set_and_a_node_answer_with_their_resources_waits() {
    let claim = object("PersistentVolumeClaim", "shop/data-db-0");
    let policy = |key, waits| {
        resource(
            key,
            &json!({"statefulSetName": "db"}),
            json!({"waits": waits}),
        )
    };
    let fence_waits = json!({"waits": [wait(&object("NodeFence", "f"), "Unanswered", None)]});
    let fence: Fence = resource("f", &json!({"nodeName": "a"}), fence_waits);
    let state = ClusterState {
        policies: vec![
            policy("shop/p", [wait(&claim, "Resizing", None)]),
            policy(
                "other/p",
                [wait(&object("VolumePolicy", "other/p"), "Elsewhere", None)],
            ),
        ],
        fences: vec![fence],
        ..state()
    };
    let set = text(&object("StatefulSet", "shop/db"), &state);
    assert!(
        set.contains("Resizing: PersistentVolumeClaim shop/data-db-0")
            && !set.contains("Elsewhere"),
        "{set}"
    );
    assert!(text(&object("Node", "a"), &state).contains("Unanswered"));
    assert_eq!(
        text(&object("Node", "b"), &state),
        "Node b has no recorded wait\n"
    );
}

#[test]
fn a_node_whose_update_failed_names_the_halt() {
    let at = "2026-01-02T02:00:30Z";
    let failure = json!({"node": "a", "reason": "NodeFenced", "at": at, "ticket": "7"});
    let status = json!({"failures": [failure], "haltedAt": at});
    let state = ClusterState {
        groups: vec![resource("db", &json!({}), status)],
        ..state()
    };
    let fact = "NodeUpdateGroup db: a was fenced, 10s ago; \
        the group is halted until `holdkeeper update resume db`";
    let failed = text(&object("Node", "a"), &state);
    assert!(failed.contains(fact), "{failed}");
    assert!(!text(&object("Node", "b"), &state).contains("halted"));
}

#[test]
fn what_cannot_be_known_is_said() {
    let mut group: holdkeeper_api::updates::UpdateGroup =
        resource("db", &json!({}), json!({"omittedWaits": 400}));
    group.meta.lifecycle.edit(|it| it.generation = 2);
    let state = ClusterState {
        groups: vec![group],
        leadership: LeaseState::Vacant,
        hidden: vec![Fence::KIND],
        ..state()
    };
    let node = text(&object("Node", "a"), &state);
    for caveat in [
        "No replica",
        "may not read all nodefences",
        "400 more waits",
    ] {
        assert!(node.contains(caveat), "{node}");
    }
    assert!(text(&object("NodeUpdateGroup", "db"), &state).contains("latest spec"));
    assert!(!text(&object("StatefulSet", "shop/db"), &state).contains("nodefences"));
}

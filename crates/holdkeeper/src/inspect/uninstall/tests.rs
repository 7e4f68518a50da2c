use holdkeeper_api::backups::{BackupSchedule, VolumeRestore};
use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::{Node, Volume};
use holdkeeper_api::{Key, Meta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::finding::{Fallback, Finding};
use super::{backups, fencing, updates};

fn decode<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

fn command(finding: &Finding) -> Option<&str> {
    match &finding.fallback {
        Fallback::Command { command, .. } => Some(command),
        Fallback::Same | Fallback::Reinstall => None,
    }
}

fn patch(finding: &Finding) -> Option<Value> {
    serde_json::from_str(command(finding)?.split('\'').nth(1)?).ok()
}

#[test]
fn only_a_fence_that_blocks_nothing_may_lose_a_finalizer() {
    for (phase, is_safe) in [
        ("Pending", true),
        ("Fencing", false),
        ("Fenced", false),
        ("AwaitingReboot", false),
        ("Releasing", false),
        ("Released", true),
    ] {
        let metadata = |ours| json!({"name": "a", "resourceVersion": "7", "finalizers": [ours, "example.com/other"]});
        let fence: Fence = decode(json!({
            "metadata": metadata("holdkeeper.dev/fence"),
            "spec": {"nodeName": "a"},
            "status": {"phase": phase},
        }));
        let remediation =
            decode(json!({"metadata": metadata("holdkeeper.dev/remediation"), "spec": {}}));
        let expected =
            json!({"metadata": {"resourceVersion": "7", "finalizers": ["example.com/other"]}});
        for found in [
            fencing::fence(&fence),
            fencing::remediation(&remediation, &[fence]),
        ] {
            let expected = is_safe.then(|| expected.clone());
            assert_eq!(patch(&found.unwrap()), expected, "{phase}");
        }
    }
}

#[test]
fn nothing_of_a_swap_gets_a_command() {
    let restore = |phase| -> VolumeRestore {
        decode(json!({
            "metadata": {"namespace": "shop", "name": "r", "finalizers": ["backups.holdkeeper.dev/restore"]},
            "spec": {"statefulSetName": "db", "from": {"scheduleName": "db"}},
            "status": {"phase": phase},
        }))
    };
    let annotations = json!({"backups.holdkeeper.dev/retained-for": "shop/r"});
    let volumes: [Volume; 1] = [decode(
        json!({"metadata": {"name": "v", "annotations": annotations}}),
    )];
    let swap = || (Key::new("shop", "r"), Key::new("shop", "db"));
    for (phase, has_journal, expected) in [
        (Some("Staging"), false, &[true, true][..]),
        (Some("Restored"), false, &[true, true]),
        (Some("Staging"), true, &[false, false]),
        (Some("Restored"), true, &[false, false]),
        (Some("Stopping"), false, &[false, false]),
        (Some("Undoing"), false, &[false, false]),
        (None, true, &[false, false]),
        (None, false, &[true]),
    ] {
        let all = Vec::from_iter(phase.map(restore));
        let found = backups::restores(
            &all,
            &backups::Swaps::from_iter(has_journal.then(swap)),
            &volumes,
        );
        let has_command: Vec<_> = found.iter().map(|it| command(it).is_some()).collect();
        assert_eq!(has_command, expected, "{phase:?}, {has_journal}");
        let mut patches = found.iter().filter_map(patch);
        assert!(patches.all(|patch| patch.get("spec").is_none()));
    }
}

#[test]
fn a_drill_deletes_no_claim_that_its_schedule_does_not_own() {
    let schedule: BackupSchedule = decode(json!({
        "metadata": {"namespace": "shop", "name": "db", "uid": "ours"},
        "spec": {"schedule": "@daily"},
    }));
    let owned = |name, owner| -> Meta {
        decode(json!({"name": name, "ownerReferences": [{"uid": owner, "controller": true}]}))
    };
    let others = [owned("other", "theirs"), decode(json!({"name": "live"}))];
    assert!(backups::drill(&schedule, &[], &others).is_none());
    let claims = [&others[..], &[owned("copy", "ours")]].concat();
    let found = backups::drill(&schedule, &[owned("check", "ours")], &claims).unwrap();
    assert_eq!(
        command(&found),
        Some("kubectl delete -n shop job/check pvc/copy")
    );
}

#[test]
fn a_node_loses_only_the_cordon_and_the_marks_that_are_ours() {
    const PROGRESS: &str = "update.holdkeeper.dev/progress";
    const GRANTED: &str = "update.holdkeeper.dev/granted";
    const BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
    for (cordoned, keeps_cordon, uncordons) in [
        (true, false, true),
        (true, true, false),
        (false, false, false),
    ] {
        let progress = json!({
            "format": 1, "node": "uid", "ticket": "1", "protocol": "Holdkeeper", "token": "t",
            "phase": "Granted", "since": "2026-01-01T00:00:00Z", "cordoned": cordoned,
            "marks": ["LoadBalancers", "Karpenter"],
        });
        let mut annotations = json!({
            PROGRESS: progress.to_string(),
            GRANTED: "t",
            "karpenter.sh/do-not-disrupt": "changed",
            "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
        });
        if keeps_cordon {
            annotations["update.holdkeeper.dev/keep-cordoned"] = "true".into();
        }
        let node: Node = decode(json!({"metadata": {
            "name": "a", "uid": "uid", "resourceVersion": "7",
            "labels": {BALANCERS: "true"}, "annotations": annotations,
        }}));
        let patch = patch(&updates::update(&node).unwrap()).unwrap();
        let metadata = json!({
            "resourceVersion": "7",
            "labels": {BALANCERS: null},
            "annotations": {PROGRESS: null, GRANTED: null},
        });
        assert_eq!(patch["metadata"], metadata);
        assert_eq!(patch.get("spec").is_some(), uncordons);
    }
}

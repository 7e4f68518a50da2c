//! The names, labels and specs of what is created.

use std::collections::BTreeSet;

use holdkeeper_api::Key;
use holdkeeper_api::backups::keys;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::world::{NOON, World, claim};
use super::{at, seeded};
use crate::plan::names;

fn first_manifest(mut spec: Value) -> Value {
    spec["runOnCreate"] = true.into();
    World::new(spec).settle().created[0].1.manifest.clone()
}

fn is_object_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part
                .chars()
                .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

fn is_label_value(value: &str) -> bool {
    value.len() <= 63 && is_object_name(value)
}

fn object_name() -> impl Strategy<Value = String> {
    "[a-z0-9]([a-z0-9]|-[a-z]|\\.[a-z]){0,125}"
}

#[test]
fn a_snapshot_says_which_schedule_slot_and_claim_it_is_of() {
    let spec = json!({"snapshots": {"allClaims": true, "volumeSnapshotClassName": "rbd"}, "historyID": "h"});
    assert_eq!(
        first_manifest(spec),
        json!({
            "metadata": {
                "labels": {keys::SCHEDULE: "db", keys::SCHEDULE_UID: "ours", keys::HISTORY_ID: "h", keys::CLAIM: "a"},
                "annotations": {
                    keys::SLOT: NOON, keys::DEADLINE: "2026-04-01T16:00:00Z", keys::CLAIM_UID: "uid-a",
                    keys::RUN_SIZE: "1",
                    keys::CLAIM_SPEC: r#"{"format":1,"accessModes":["ReadWriteOnce"],"volumeMode":"Filesystem","size":"0"}"#,
                },
            },
            "spec": {"source": {"persistentVolumeClaimName": "a"}, "volumeSnapshotClassName": "rbd"},
        })
    );
}

#[test]
fn a_template_passes_through_except_for_its_ttl_under_retention() {
    let labels = json!({"team": "a", keys::SCHEDULE_UID: "other", keys::HISTORY_ID: "other"});
    let mut template =
        json!({"ttl": "24h", "futureField": [{"a": 1}], "metadata": {"labels": labels}});
    let plain = first_manifest(json!({"velero": {"template": template}}));
    assert_eq!(plain["spec"], template);
    assert_eq!(
        plain["metadata"]["labels"],
        json!({"team": "a", keys::SCHEDULE: "db", keys::SCHEDULE_UID: "ours", keys::VELERO_SCHEDULE: "db"})
    );

    let retained =
        first_manifest(json!({"velero": {"template": template}, "retention": {"last": 1}}));
    template["ttl"] = "876000h0m0s".into();
    assert_eq!(retained["spec"], template);
}

#[test]
fn a_long_name_is_shortened_for_a_label_as_velero_does() {
    assert_eq!(keys::label_value(&"a".repeat(63)), "a".repeat(63));
    // `printf 'a%.0s' $(seq 64) | sha256sum`
    assert_eq!(
        keys::label_value(&"a".repeat(64)),
        "a".repeat(57) + "ffe054"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn names_and_labels_are_valid_and_distinct(schedule in object_name(), stem in object_name()) {
        let mut seen = BTreeSet::new();
        for uid in ["here", "elsewhere"] {
            let mut world = World::new(json!({"runOnCreate": true}));
            world.schedule.meta.key = Key::new("velero", schedule.as_str());
            world.schedule.meta.uid = uid.into();
            world.claims = ["0", "1"].map(|end| claim(&format!("{stem}{end}"), "Bound")).into();
            for (_, backup) in &world.run_until("2026-04-01T13:00:00Z").created {
                prop_assert!(is_label_value(&backup.key.name), "{}", backup.key);
                let labels = backup.manifest["metadata"]["labels"].as_object().unwrap();
                prop_assert!(labels.values().all(|value| is_label_value(value.as_str().unwrap())));
                seen.insert(backup.key.clone());
            }
        }
        prop_assert_eq!(seen.len(), 8);
    }

    #[test]
    fn names_for_velero_schedules_are_valid_and_distinct(stem in object_name(), padding in 0..253_usize) {
        let stem: String = "a".repeat(padding).chars().chain(stem.chars()).take(252).collect();
        let [one, other] = ["0", "1"].map(|end| names::velero_backup(&format!("{stem}{end}"), at(NOON)));
        prop_assert!(is_object_name(&one) && one.ends_with("-20260401120000"), "{}", one);
        prop_assert_ne!(one, other);
    }
}

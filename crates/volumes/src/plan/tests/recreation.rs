//! When a re-creation begins, and what each phase of its journal calls for.

use holdkeeper_api::volumes::ManifestSizes;

use super::*;

const BEGIN: &str = "db: re-create it with new claim templates";
const DELETE: &str = "db: delete it and keep its pods";
const REWIND: &str = "db: note that it has not been deleted";
const CREATE: &str = "db: create it again";
const CONFIRM: &str = "db: restore the ownership of its fields";
const CLOSE: &str = "db: close its journal";

/// The claims have 20Gi, and the template has yet to follow.
fn claims_grown() -> World {
    let mut world = World::new(json!({"templateUpdate": "Recreate", "claims": [{"size": "20Gi"}]}));
    world
        .claims
        .iter_mut()
        .for_each(|claim| grown(claim, "20Gi"));
    world
}

/// Another StatefulSet has the name, and has adopted the pods.
fn add_successor(world: &mut World) {
    world.sets[0].meta.uid = "successor".into();
    world.sets[0].templates[0].size = size("20Gi");
    world
        .pods
        .iter_mut()
        .for_each(|pod| own(&mut pod.meta, "successor"));
}

fn terminate(world: &mut World, finalizer: &str) {
    world.sets[0]
        .meta
        .lifecycle
        .edit(|it| it.deleted = Some(at(NOW).into()));
    world.sets[0]
        .meta
        .lifecycle
        .edit(|it| it.finalizers = vec![finalizer.into()]);
}

#[test]
fn a_recreation_begins_only_when_nothing_blocks_it() {
    assert_eq!(
        (claims_grown().reason().as_str(), claims_grown().steps()),
        ("Recreating", vec![BEGIN.to_owned()])
    );
    let rows: [(Edit, &str); 16] = [
        (|w| own(&mut w.sets[0].meta, "operator"), "StatefulSetOwned"),
        (
            |w| {
                w.sets[0]
                    .meta
                    .lifecycle
                    .edit(|it| it.finalizers = vec!["example.com/x".into()]);
            },
            "StatefulSetHasFinalizer",
        ),
        (
            |w| w.sets[0].meta.lifecycle.edit(|it| it.generation = 2),
            "RolloutInProgress",
        ),
        (
            |w| w.sets[0].update_revision = "r2".into(),
            "RolloutInProgress",
        ),
        (|w| w.sets[0].ordinals = 0..2, "RolloutInProgress"),
        (|w| w.sets[0].ordinals = 0..4, "RolloutInProgress"),
        (
            |w| {
                w.pods[1]
                    .meta
                    .lifecycle
                    .edit(|it| it.deleted = Some(at(NOW).into()));
            },
            "RolloutInProgress",
        ),
        (
            |w| own(&mut w.pods[1].meta, "predecessor"),
            "RolloutInProgress",
        ),
        (|w| w.pods[1].meta.created = at(NOW - 9).into(), "Settling"),
        (|w| w.sets[0].meta.created = at(NOW - 9).into(), "Settling"),
        (|w| w.claims[1].capacity = size("10Gi"), "Resizing"),
        (
            |w| w.limit("count/statefulsets.apps", "-1"),
            "QuotaExceeded",
        ),
        (|w| w.policy.spec.suspend = true, "Suspended"),
        (
            |w| w.flags = [("volumes.recreate-settle", "soon")].into(),
            "FlagRefused",
        ),
        (|w| w.flags = [("volumes.resize", "off")].into(), "InSync"),
        (
            |w| w.other_policies.push(policy("older", 99, json!({}))),
            "PolicyConflict",
        ),
    ];
    for (row, (edit, reason)) in rows.into_iter().enumerate() {
        let world = claims_grown().after(edit);
        assert_eq!(
            (world.reason().as_str(), world.steps()),
            (reason, vec![]),
            "row {row}"
        );
    }
}

#[test]
fn the_larger_of_policy_and_manifest_wins() {
    for (manifest, wanted) in [("15Gi", "20Gi"), ("30Gi", "30Gi")] {
        let mut world = claims_grown();
        let noted = ManifestSizes {
            sizes: [("data".into(), size(manifest))].into(),
        };
        put(
            &mut world.sets[0].meta.annotations,
            ManifestSizes::ANNOTATION,
            Some(&noted.encode()),
        );
        assert_eq!(world.details().claims[0].status.desired, Some(size(wanted)));
    }
    let larger_template = claims_grown().after(|w| {
        w.sets[0].templates[0].size = size("30Gi");
        w.claims.iter_mut().for_each(|claim| grown(claim, "30Gi"));
    });
    assert_eq!(
        (larger_template.reason().as_str(), larger_template.steps()),
        ("InSync", vec![])
    );
}

#[test]
fn each_phase_has_one_next_step_and_is_never_ready() {
    let cases: [(&str, Edit, [Option<&str>; 2]); 8] = [
        ("unchanged", |_| {}, [Some(DELETE), Some(DELETE)]),
        (
            "edited",
            |w| w.sets[0].meta.version = 2.into(),
            [Some(DELETE), Some(REWIND)],
        ),
        (
            "rolling",
            |w| {
                w.sets[0].meta.version = 2.into();
                w.sets[0].meta.lifecycle.edit(|it| it.generation = 2);
            },
            [Some(CLOSE), Some(REWIND)],
        ),
        (
            "with a new pod",
            |w| (w.sets[0].meta.version, w.pods[0].meta.created) = (2.into(), at(NOW).into()),
            [Some(CLOSE), Some(REWIND)],
        ),
        (
            "being orphaned",
            |w| terminate(w, "orphan"),
            [Some(CLOSE), None],
        ),
        (
            "going with its pods",
            |w| terminate(w, "foregroundDeletion"),
            [Some(CLOSE), Some(CLOSE)],
        ),
        ("gone", |w| w.sets.clear(), [Some(CLOSE), Some(CREATE)]),
        ("replaced", add_successor, [Some(CLOSE), Some(CONFIRM)]),
    ];
    for (case, edit, steps) in cases {
        let phases = [
            RecreationPhase::Prepared,
            RecreationPhase::Deleting { version: 1.into() },
        ];
        for (phase, step) in phases.into_iter().zip(steps) {
            let mut world = claims_grown().after(edit);
            world.open_journal(phase.clone());
            assert_eq!(world.steps(), step.as_slice(), "{phase:?}, {case}");
            assert_eq!(world.reason(), "Recreating", "{phase:?}, {case}");

            let without_policy = Observed {
                policy: None,
                ..world.observed()
            };
            let plan = crate::plan::plan(&without_policy, &world.flags, at(NOW));
            assert_eq!(plan.steps, world.plan().steps);
        }
    }
}

#[test]
fn the_journal_closes_once_the_successor_has_taken_over() {
    let rows: [(Edit, Option<&str>); 5] = [
        (|_| {}, Some(CLOSE)),
        (|w| w.sets.clear(), Some(CLOSE)),
        (
            |w| w.sets[0].meta.lifecycle.edit(|it| it.generation = 1),
            None,
        ),
        (
            |w| w.pods[0].meta.lifecycle.edit(|it| it.owners = Vec::new()),
            None,
        ),
        (|w| own(&mut w.pods[0].meta, "db"), None),
    ];
    for (row, (edit, step)) in rows.into_iter().enumerate() {
        let mut world = claims_grown().after(add_successor).after(edit);
        world.open_journal(RecreationPhase::Created);
        assert_eq!(world.steps(), step.as_slice(), "row {row}");
    }
}

#[test]
fn a_journal_in_an_unknown_format_is_not_acted_on() {
    let mut world = claims_grown().after(|w| w.sets.clear());
    world.open_journal(RecreationPhase::Deleting { version: 1.into() });
    let journal = world.journal.as_mut().unwrap();
    put(
        &mut journal.meta.annotations,
        Recreation::ANNOTATION,
        Some(r#"{"format": 2}"#),
    );
    journal.recreation = Err(Recreation::read(&journal.meta).unwrap_err());
    assert_eq!(
        (world.reason().as_str(), world.steps()),
        ("RecordUnknown", vec![])
    );
}

#[test]
fn an_overruled_recreation_is_recorded_first_and_outlasts_a_stale_cache() {
    let mut world = claims_grown().after(add_successor);
    world.sets[0].templates[0].size = size("10Gi");
    world.open_journal(RecreationPhase::Created);
    assert!(world.steps().is_empty());
    world.policy.status.details = world.details();
    assert_eq!(world.steps(), [CLOSE]);
    world.journal = None;

    let stale = claims_grown().after(|w| w.policy = world.policy.clone());
    world.policy.status.details = stale.details();
    assert_eq!(
        (world.reason().as_str(), world.steps()),
        ("RecreationOverruled", vec![])
    );
    world.policy.meta.lifecycle.edit(|it| it.generation += 1);
    assert_eq!(world.steps(), [BEGIN]);
}

#[test]
fn metadata_holds_up_neither_a_claims_size_nor_a_templates() {
    let rows: [Edit; 3] = [
        |_| {},
        |w| put(&mut w.claims[0].meta.labels, "tier", Some("theirs")),
        |w| {
            let key = holdkeeper_api::volumes::Synced::ANNOTATION;
            put(
                &mut w.claims[0].meta.annotations,
                key,
                Some(r#"{"format": 2}"#),
            );
        },
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        let mut world = claims_grown().after(edit);
        world.policy.spec.claims[0].rule.labels = decode(json!({"tier": "gold"}));
        assert!(world.steps().contains(&BEGIN.to_owned()), "row {row}");
        grown(&mut world.claims[0], "10Gi");
        assert!(
            world.steps()[0].starts_with("data-db-0: request 20Gi"),
            "row {row}"
        );
    }
}

#[test]
fn a_template_exceeds_max_growth_only_if_its_claims_already_have() {
    let mut world = claims_grown().after(|w| w.flags = [("volumes.max-growth", "1.5")].into());
    assert_eq!(world.steps(), [BEGIN]);
    world.claims.clear();
    assert!(world.steps().is_empty());
    let message = world.message_of("GrowthTooLarge").unwrap();
    assert!(
        message.contains("20Gi is more than 1.5 times the present 10Gi"),
        "{message}"
    );
}

#[test]
fn each_wait_for_a_size_from_a_manifest_says_how_to_withdraw_it() {
    const COMMAND: &str = "kubectl annotate sts/db -n ns volumes.holdkeeper.dev/manifest-sizes-";
    let rows: [Edit; 4] = [
        |_| {},
        |w| w.limit("requests.storage", "1Gi"),
        |w| w.expandable = false,
        |w| w.flags = [("volumes.max-growth", "4")].into(),
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        for (in_policy, is_named) in [("20Gi", true), ("400Gi", false)] {
            let mut world = claims_grown().after(edit);
            world.policy.spec.claims[0].rule.size = Some(size(in_policy));
            let noted = r#"{"format":1,"sizes":{"data":"400Gi"}}"#;
            put(
                &mut world.sets[0].meta.annotations,
                ManifestSizes::ANNOTATION,
                Some(noted),
            );
            assert_eq!(world.waits().len(), 4, "row {row}");
            for wait in world.waits() {
                assert_eq!(
                    wait.message.contains(COMMAND),
                    is_named,
                    "row {row}: {wait}"
                );
            }
        }
    }
}

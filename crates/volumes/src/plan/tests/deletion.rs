//! Which claims go with their policy.

use holdkeeper_api::volumes::{ClaimDeletionPolicy, PolicySpec, Synced};

use super::*;

const DELETE: &str = "data-db-7: delete it";
const RELEASE: &str = "db: remove its finalizer";

fn mark(claim: &mut Claim, policy: &str) {
    let synced = Synced {
        policy: "db".into(),
        deleted_with: Some(policy.into()),
        ..Synced::default()
    };
    put(
        &mut claim.meta.annotations,
        Synced::ANNOTATION,
        Some(&synced.encode()),
    );
}

/// The StatefulSet has gone and left `data-db-7`. The policy was deleted 59 seconds ago.
fn uninstalled() -> World {
    let mut world = World::new(json!({"claimDeletionPolicy": "Delete"}));
    world.flags = [("volumes.claim-deletion", "true")].into();
    world
        .policy
        .meta
        .lifecycle
        .edit(|it| it.finalizers = vec![PolicySpec::FINALIZER.into()]);
    world
        .policy
        .meta
        .lifecycle
        .edit(|it| it.deleted = Some(at(NOW - 59).into()));
    (world.sets, world.pods, world.claims) = (vec![], vec![], vec![claim("data-db-7")]);
    mark(&mut world.claims[0], "db");
    world
}

#[test]
fn a_claim_in_use_is_waited_for_and_then_kept_with_an_event() {
    assert_eq!(uninstalled().steps(), [DELETE]);
    let users: [Edit; 6] = [
        |w| w.pods.push(pod(7)),
        |w| w.sets.push(set("db", "data")),
        |w| w.open_journal(RecreationPhase::Deleting { version: 1.into() }),
        |w| w.other_policies.push(policy("newer", 101, json!({}))),
        |w| {
            w.other_policies.push(policy(
                "newer",
                101,
                json!({"claimSelector": {"matchLabels": {"app": "db"}}}),
            ));
        },
        |w| own(&mut w.claims[0].meta, "operator"),
    ];
    for (row, edit) in users.into_iter().enumerate() {
        let mut world = uninstalled().after(edit);
        let steps = world.steps();
        assert!(
            !steps.iter().any(|step| step == DELETE || step == RELEASE),
            "row {row}: {steps:?}"
        );
        assert_eq!(world.plan().wake, Some(at(NOW + 1)), "row {row}");

        world
            .policy
            .meta
            .lifecycle
            .edit(|it| it.deleted = Some(at(NOW - 60).into()));
        let Some(Step::RemoveFinalizer { events, .. }) = world.plan().steps.pop() else {
            panic!("row {row} holds the policy for ever");
        };
        assert_eq!(events[0].about.key.name, "data-db-7");
        assert_eq!(events[0].reason, "ClaimKept");
    }
}

#[test]
fn claims_are_kept_unless_flag_policy_and_annotation_all_allow_deletion() {
    let rows: [Edit; 6] = [
        |w| w.flags = Flags::default(),
        |w| w.policy.spec.suspend = true,
        |w| w.policy.spec.claim_deletion_policy = ClaimDeletionPolicy::Retain,
        |w| w.claims[0].meta.annotations = Labels::default(),
        |w| mark(&mut w.claims[0], "an earlier policy of this name"),
        |w| w.policy.spec.stateful_set_name = Some("other".into()),
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        assert_eq!(uninstalled().after(edit).steps(), [RELEASE], "row {row}");
    }
    let mistyped = uninstalled().after(|w| w.flags = [("volumes.claim-deletion", "ture")].into());
    assert_eq!(
        (mistyped.reason().as_str(), mistyped.steps()),
        ("FlagRefused", vec![])
    );
}

#[test]
fn nothing_is_deleted_if_the_live_policy_differs_from_the_cached_one() {
    let world = uninstalled();
    let mut observed = world.observed();
    observed.users.as_mut().unwrap().policies[0]
        .meta
        .lifecycle
        .edit(|it| it.generation += 1);
    assert!(
        crate::plan::plan(&observed, &world.flags, at(NOW))
            .steps
            .is_empty()
    );
}

#[test]
fn a_claim_that_its_stateful_set_did_not_create_stays_although_the_cache_lags() {
    let mut world = uninstalled();
    world.sets.push(set("db", "data"));
    world.claims = vec![claim("data-db-0"), claim("data-db-1")];
    world.claims[0].meta.labels = Labels::default();
    let mut observed = world.observed();
    observed.users.as_mut().unwrap().sets.clear();
    let steps = crate::plan::plan(&observed, &world.flags, at(NOW)).steps;
    let deleted: Vec<_> = steps.iter().map(|step| step.subject().key.name).collect();
    assert_eq!(deleted, ["data-db-1"]);
}

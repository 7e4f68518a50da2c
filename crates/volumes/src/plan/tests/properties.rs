//! What holds for any claims and any policy.

use std::collections::BTreeMap;

use holdkeeper_api::volumes::Synced;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn gi(amount: u32) -> String {
    format!("{amount}Gi")
}

/// Claims of `db` and lookalikes, in any state of an expansion that Holdkeeper or another began.
fn claims() -> impl Strategy<Value = Vec<Claim>> {
    let stem = select(vec!["data-db", "data-db", "data-db-2", "wal-db"]);
    let status = select(vec![
        "ControllerResizeInProgress",
        "ControllerResizeInfeasible",
        "NodeResizePending",
    ]);
    vec((stem, 1..30_u32, 0..30_u32, any::<bool>(), status), 0..8).prop_map(|rows| {
        let mut claims = Vec::new();
        for (ordinal, (stem, capacity, growth, ours, status)) in rows.into_iter().enumerate() {
            let mut claim = claim(&format!("{stem}-{ordinal}"));
            grown(&mut claim, &gi(capacity));
            if growth >= 15 {
                requested(&mut claim, &gi(capacity + growth), 1);
                set_resize_status(&mut claim, status);
            }
            if !ours {
                claim.meta.annotations = Labels::default();
            }
            claims.push(claim);
        }
        claims
    })
}

fn labels() -> impl Strategy<Value = BTreeMap<&'static str, &'static str>> {
    btree_map(
        select(vec!["a", "b", "c", "d"]),
        select(vec!["x", "y"]),
        0..4,
    )
}

/// Does to the claims what the API server would with the plan's patches.
fn apply_plan(world: &mut World) {
    for step in world.plan().steps {
        let Step::UpdateClaim {
            claim: target,
            spec,
            metadata,
        } = step
        else {
            panic!("the policy does not ask to {step}");
        };
        let claim = world
            .claims
            .iter_mut()
            .find(|claim| *claim.key() == target.key)
            .unwrap();
        if let Some(change) = spec {
            claim.requested = change.size.unwrap_or(claim.requested);
            put(
                &mut claim.meta.annotations,
                Request::ANNOTATION,
                Some(&change.annotation.encode()),
            );
        }
        if let Some(change) = metadata {
            for (key, value) in &change.labels {
                put(&mut claim.meta.labels, key, value.as_deref());
            }
            let record = change.synced.as_ref().map(VersionedAnnotation::encode);
            put(
                &mut claim.meta.annotations,
                Synced::ANNOTATION,
                record.as_deref(),
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn growth_stays_within_its_claims_and_its_quota(before in claims(), wanted in 1..60_u32, room in 0..120_u32) {
        let mut world = World::growing_to(&gi(wanted));
        world.claims.clone_from(&before);
        world.limit("requests.storage", &gi(room));
        apply_plan(&mut world);

        let mut added = Quantity::ZERO;
        for (old, new) in before.iter().zip(&world.claims).filter(|(old, new)| old != new) {
            prop_assert!(world.sets[0].template_of(old.name()).is_some());
            prop_assert!(new.requested == size(&gi(wanted)) && new.requested > old.capacity);
            if new.requested < old.requested {
                prop_assert!(old.is_infeasible() && old.meta.annotations.contains(Request::ANNOTATION));
            }
            added = added + (new.requested - old.requested).max(Quantity::ZERO);
        }
        prop_assert!(added <= size(&gi(room)));
    }

    #[test]
    fn a_claim_that_is_too_small_has_a_step_or_a_wait(
        before in claims(),
        wanted in 1..60_u32,
        room in 0..120_u32,
        expandable in any::<bool>(),
    ) {
        let mut world = World::growing_to(&gi(wanted));
        (world.claims, world.expandable) = (before, expandable);
        world.limit("requests.storage", &gi(room));
        let (steps, waits) = (world.plan().steps, world.waits());
        let own = world.claims.iter().filter(|claim| world.sets[0].template_of(claim.name()).is_some());
        for claim in own.filter(|claim| claim.capacity < size(&gi(wanted))) {
            let has_step = steps.iter().any(|step| step.subject().key == *claim.key());
            let has_wait = waits.iter().any(|wait| wait.subject == claim.object_ref() && !wait.remedy.is_empty());
            prop_assert!(has_step || has_wait, "{} is silent: {:#?}", claim.name(), waits);
        }
    }

    #[test]
    fn one_reconcile_requests_every_size_and_ready_means_done(before in claims(), wanted in 1..60_u32) {
        let mut world = World::growing_to(&gi(wanted));
        world.claims = before;
        apply_plan(&mut world);
        prop_assert_eq!(world.steps(), [""; 0]);

        let ready = world.reason() == "InSync";
        for claim in world.claims.iter().filter(|claim| world.sets[0].template_of(claim.name()).is_some()) {
            prop_assert!(claim.requested >= size(&gi(wanted)));
            prop_assert!(!ready || claim.capacity >= size(&gi(wanted)) || claim.awaits_node());
        }
    }

    #[test]
    fn any_run_of_policies_leaves_the_labels_of_others_alone(theirs in labels(), policies in vec(labels(), 1..5)) {
        let mut world = World::new(json!({}));
        for (key, value) in &theirs {
            put(&mut world.claims[0].meta.labels, key, Some(value));
        }
        let before = world.claims.clone();
        for ours in policies {
            world.policy = policy("db", 100, json!({"claims": [{"labels": ours}]}));
            apply_plan(&mut world);
            prop_assert_eq!(world.steps(), [""; 0]);
            let mut expected = ours;
            expected.extend(theirs.clone());
            expected.insert("app", "db");
            prop_assert_eq!(world.claims[0].meta.labels.iter().collect::<BTreeMap<_, _>>(), expected);
        }
        world.policy = policy("db", 100, json!({"claims": [{"templateName": "wal"}]}));
        apply_plan(&mut world);
        prop_assert_eq!(world.claims, before);
    }
}

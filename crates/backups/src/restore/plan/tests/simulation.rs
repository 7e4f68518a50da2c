//! Seeded histories of two leaders with stale caches, crashes, a changing request and a meddler.

use holdkeeper_api::View;
use holdkeeper_api::backups::VolumeRestore;
use holdkeeper_api::k8s::{Claim, Pod, StatefulSet};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::cluster::{Controller, EMPTY};
use super::world::{CLAIMS, OLD, RESTORED, World, flags};

#[derive(Clone, Copy, Debug)]
enum Happening {
    /// A leader sends its next request, or plans if it has none left.
    Leader(usize),
    Refresh(usize),
    Crash(usize),
    Kubernetes(Controller, usize),
    ScaleUp,
    ScaleDown,
    Undo(bool),
    Suspend(bool),
    DryRun(bool),
    Delete,
}

fn happening() -> impl Strategy<Value = Happening> {
    let controller = prop::sample::select(Controller::ALL.to_vec());
    prop_oneof![
        900 => Just(Happening::Leader(0)),
        300 => Just(Happening::Leader(1)),
        300 => Just(Happening::Refresh(0)),
        40 => Just(Happening::Refresh(1)),
        20 => (0..2_usize).prop_map(Happening::Crash),
        900 => (controller, 0..4_usize).prop_map(|(it, offset)| Happening::Kubernetes(it, offset)),
        12 => Just(Happening::ScaleUp),
        24 => Just(Happening::ScaleDown),
        8 => prop::bool::weighted(0.5).prop_map(Happening::Undo),
        6 => prop::bool::weighted(0.2).prop_map(Happening::Suspend),
        6 => prop::bool::weighted(0.2).prop_map(Happening::DryRun),
        1 => Just(Happening::Delete),
    ]
}

/// Does what the wait's remedy says. It is safe only while the restore has set `whenScaled: Retain`.
fn cure_scale_up(world: &mut World) {
    let set = world.cluster.get(StatefulSet::KIND, "db").unwrap();
    let retains = set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Retain";
    let is_stopping = world
        .journal()
        .is_some_and(|it| format!("{:?}", it.phase).ends_with("ing"));
    if retains && is_stopping && world.reasons() == ["ScaledUp"] {
        world.scale(0);
    }
}

fn play(when_scaled: &str, history: &[Happening]) -> World {
    let mut world = World::new(when_scaled);
    let mut caches = [world.cluster.clone(), world.cluster.clone()];
    let mut requests = [Vec::new(), Vec::new()];
    for &happening in history {
        match happening {
            Happening::Leader(n) if requests[n].is_empty() => {
                requests[n] = world.reconcile(&caches[n]);
            }
            Happening::Leader(n) => world.send_next(&mut requests[n]),
            Happening::Refresh(n) => caches[n] = world.cluster.clone(),
            Happening::Crash(n) => requests[n].clear(),
            Happening::Kubernetes(controller, offset) => world.cluster.turn(controller, offset),
            Happening::ScaleUp => world.scale(2),
            Happening::ScaleDown => cure_scale_up(&mut world),
            // A restore that is cancelled before it begins would make the rest of a history idle.
            Happening::Undo(_) if world.journal().is_none() && world.retained().is_empty() => {}
            Happening::Undo(undo) => world.set_spec(&json!({"undo": undo})),
            Happening::Suspend(suspend) => world.set_spec(&json!({"suspend": suspend})),
            Happening::DryRun(dry_run) => world.flags = flags(dry_run),
            Happening::Delete => world.cluster.delete(VolumeRestore::KIND, "r"),
        }
    }
    world.flags = flags(false);
    world.set_spec(&json!({"suspend": false}));
    world.settle();
    cure_scale_up(&mut world);
    world.settle();
    world
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(48, |it| it.parse().unwrap()),
        rng_seed: RngSeed::Fixed(18),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_history_loses_a_volume_or_starts_a_pod_on_an_empty_one(
        when_scaled in prop::sample::select(vec!["Retain", "Delete"]),
        history in prop::collection::vec(happening(), 100..1500).prop_map(History),
    ) {
        let world = play(when_scaled, &history.0);
        let cluster = &world.cluster;
        let state = format!("{} {:?} {:?}", world.phase(), world.reasons(), world.journal());
        prop_assert!(OLD.iter().all(|it| !cluster.destroyed.contains(*it)), "{state}");
        prop_assert!(!cluster.starts.iter().any(|it| it == EMPTY), "{state}");
        for data in &cluster.starts {
            prop_assert!(cluster.data.values().any(|it| it == data), "{data} was in use, and is gone");
        }

        prop_assert!(world.journal().is_none(), "{state}");
        let (live, kept) = (world.data(), world.retained());
        match world.phase() {
            "Restored" => prop_assert_eq!((live, &kept[..]), (RESTORED, &OLD[..])),
            "Undone" => prop_assert_eq!(live, OLD),
            "" => prop_assert!(live == OLD || (live, &kept[..]) == (RESTORED, &OLD[..]), "{live:?}"),
            _ => prop_assert!(false, "{state}"),
        }
        prop_assert!(kept.iter().all(|it| !live.contains(it)), "{kept:?} stay on Retain");
        let claims = cluster.views::<Claim>();
        prop_assert_eq!(claims.iter().map(View::name).collect::<Vec<_>>(), CLAIMS, "{}", state);
        prop_assert!(claims.iter().all(|it| it.meta.annotations.is_empty()));
        prop_assert_eq!(cluster.views::<Pod>().iter().filter(|it| it.readiness.ready).count(), 2);
        let spec = &cluster.get(StatefulSet::KIND, "db").unwrap()["spec"];
        prop_assert_eq!(&spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], when_scaled);
    }
}

/// Prints as its length: the seed is fixed, and a history is too long to read.
struct History(Vec<Happening>);

impl std::fmt::Debug for History {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} happenings", self.0.len())
    }
}

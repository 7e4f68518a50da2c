//! One history each, for what the seeded ones leave out: time, lost objects and other namespaces.

use holdkeeper_api::backups::{VolumeRestore, VolumeSnapshot};
use holdkeeper_api::interlock::{Restoring, Stage};
use holdkeeper_api::k8s::{Claim, Pod, SECRET, StatefulSet, Volume};
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Key, View};
use jiff::Timestamp;
use serde_json::json;

use super::cluster::{Cluster, EMPTY, text};
use super::world::{CLAIMS, OLD, RESTORED, World};
use crate::restore::journal::Phase;

fn restored() -> World {
    let mut world = World::new("Retain");
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Restored", RESTORED));
    world
}

fn in_phase(phase: &Phase) -> World {
    let mut world = World::new("Retain");
    world.run_until(|world| world.journal().is_some_and(|it| it.phase == *phase));
    assert_eq!(world.journal().unwrap().phase, *phase);
    world
}

/// A rollback whose outcome is in the status, and whose journal is next to be deleted.
fn about_to_close() -> World {
    let mut world = in_phase(&Phase::Reserving);
    world.set_spec(&json!({"suspend": true}));
    world.run_until(|world| world.phase() == "Pending");
    assert!(world.journal().is_some());
    world
}

fn reconcile_from(world: &mut World, cache: &Cluster) {
    let mut requests = world.reconcile(cache);
    while !requests.is_empty() {
        world.send_next(&mut requests);
    }
}

fn volume_with(world: &World, data: &str) -> String {
    let mut volumes = world.cluster.data.iter();
    volumes.find(|(_, held)| *held == data).unwrap().0.clone()
}

#[test]
fn an_undo_can_be_undone() {
    let mut world = restored();
    for (undo, live, kept) in [(true, OLD, RESTORED), (false, RESTORED, OLD)] {
        world.set_spec(&json!({"undo": undo}));
        world.settle();
        assert_eq!((world.data(), &world.retained()[..]), (live, &kept[..]));
        assert_eq!(world.reasons(), [""; 0]);
    }
}

#[test]
fn kept_volumes_go_at_their_time_and_only_if_their_successor_is_bound() {
    let mut world = restored();
    world.scale(1);
    world.settle();
    world.cluster.delete(Claim::KIND, CLAIMS[1]);
    world.advance(7 * 24 - 1);
    world.settle();
    assert_eq!(world.retained(), OLD);
    world.advance(1);
    world.settle();
    assert_eq!(world.retained(), [OLD[1]]);
    assert_eq!(world.reasons(), ["SuccessorMissing"]);
    world.set_spec(&json!({"undo": true}));
    world.settle();
    assert_eq!(world.reasons()[0], "UndoExpired");
    assert_eq!(world.data()[0], RESTORED[0]);
}

#[test]
fn a_stale_cache_does_not_expire_volumes_that_are_now_kept_longer() {
    let mut world = restored();
    let stale = world.cluster.clone();
    world.set_spec(&json!({"keepPrevious": "20d"}));
    world.advance(8 * 24);
    reconcile_from(&mut world, &stale);
    world.settle();
    assert_eq!(world.retained(), OLD);
}

#[test]
fn a_deleted_restore_keeps_its_volumes_until_their_time() {
    let mut world = restored();
    world.cluster.delete(VolumeRestore::KIND, "r");
    world.settle();
    assert_eq!((world.phase(), &world.retained()[..]), ("", &OLD[..]));
    world.advance(7 * 24);
    world.settle();
    assert_eq!(Vec::from_iter(&world.cluster.destroyed), OLD);
    assert_eq!(world.cluster.list(SECRET).count(), 0);
}

#[test]
fn a_rollback_brings_back_a_claim_that_someone_deleted() {
    let mut world = in_phase(&Phase::Reserving);
    world.cluster.delete(Claim::KIND, CLAIMS[0]);
    world.cluster.delete(VolumeRestore::KIND, "r");
    world.settle();
    assert_eq!(
        (world.data(), &world.cluster.starts[..]),
        (OLD, &OLD.map(String::from)[..])
    );
    assert_eq!(world.retained(), [""; 0]);
}

#[test]
fn a_claim_that_is_deleted_before_the_start_is_bound_again() {
    let mut world = in_phase(&Phase::Starting);
    world.cluster.delete(Claim::KIND, CLAIMS[0]);
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Restored", RESTORED));
    assert!(!world.cluster.starts.iter().any(|it| it == EMPTY));
}

#[test]
fn a_staged_volume_that_is_lost_fails_the_restore_and_starts_the_pods() {
    let mut world = in_phase(&Phase::Reserving);
    let staged = volume_with(&world, RESTORED[1]);
    world.cluster.delete(Volume::KIND, &staged);
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Failed", OLD));
    assert_eq!(world.cluster.list(Pod::KIND).count(), 2);
}

#[test]
fn a_later_namespace_of_the_same_name_gets_no_volume() {
    let mut world = in_phase(&Phase::Swapping);
    world.namespace_uid = "second";
    for claim in CLAIMS {
        world.cluster.delete(Claim::KIND, claim);
    }
    world.settle();
    assert!(world.journal().is_none());
    world.scale(2);
    world.settle();
    assert_eq!(world.data(), [EMPTY; 2]);
    assert_eq!(world.retained(), OLD);
}

#[test]
fn a_volume_that_a_claim_merely_names_is_not_touched() {
    let mut world = World::new("Retain");
    let theirs = json!({
        "spec": {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": "bank", "name": CLAIMS[1], "uid": "theirs"}},
        "status": {"phase": "Released"},
    });
    world
        .cluster
        .create(Volume::KIND, &Key::cluster("theirs"), &theirs);
    world
        .cluster
        .data
        .insert("theirs".to_owned(), "secret".to_owned());
    world.cluster.patch(
        Claim::KIND,
        CLAIMS[1],
        &json!({"spec": {"volumeName": "theirs"}}),
    );
    let before = world.cluster.get(Volume::KIND, "theirs").cloned();
    world.settle();
    world.set_spec(&json!({"undo": true}));
    world.settle();
    assert_eq!(world.cluster.get(Volume::KIND, "theirs").cloned(), before);
    assert_eq!(world.data(), [OLD[0], RESTORED[1]]);
}

#[test]
fn a_record_of_another_format_is_not_acted_on() {
    let mut world = in_phase(&Phase::Swapping);
    let journal = world.cluster.list(SECRET).next().unwrap();
    let name = text(journal, "/metadata/name").to_owned();
    let mut body = json!(world.journal());
    body["format"] = json!(2);
    let data = k8s_openapi::ByteString(body.to_string().into_bytes());
    world
        .cluster
        .patch(SECRET, &name, &json!({"data": {"record.json": data}}));
    world.settle();
    assert_eq!(
        (world.data(), &world.reasons()[0][..]),
        (OLD, "RecordUnknown")
    );
}

#[test]
fn a_restore_that_lost_its_journal_does_not_begin_again() {
    let mut world = World::new("Retain");
    world.run_until(|world| world.phase() == "Swapping");
    let name = text(world.cluster.list(SECRET).next().unwrap(), "/metadata/name").to_owned();
    world.cluster.delete(SECRET, &name);
    world.settle();
    assert_eq!(world.reasons(), ["JournalLost"]);
    assert!(world.cluster.destroyed.is_empty());
}

#[test]
fn a_restore_that_velero_brought_back_does_nothing() {
    let mut world = World::new("Retain");
    let labels = json!({"metadata": {"labels": {"velero.io/restore-name": "x"}}});
    world.cluster.patch(VolumeRestore::KIND, "r", &labels);
    world.settle();
    assert_eq!(
        (world.data(), &world.reasons()[0][..]),
        (OLD, "RestoredFromBackup")
    );
}

#[test]
fn a_replica_that_was_added_after_the_choice_stops_the_restore() {
    let mut world = World::new("Retain");
    world.run_until(|world| world.phase() == "Staging");
    world.scale(3);
    world.settle();
    assert_eq!(
        (world.data(), &world.reasons()[0][..]),
        (OLD, "SnapshotMissing")
    );
}

#[test]
fn staging_fails_at_its_timeout_and_leaves_no_scratch_claim() {
    let mut world = World::new("Retain");
    world.run_until(|world| world.cluster.list(Claim::KIND).count() == 3);
    world.cluster.delete(VolumeSnapshot::KIND, RESTORED[1]);
    world.settle();
    assert_eq!(
        (world.phase(), &world.reasons()[0][..]),
        ("Staging", "SnapshotMissing")
    );
    world.advance(1);
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Failed", OLD));
    assert_eq!(world.cluster.list(Claim::KIND).count(), 2);
    assert_eq!(
        world.cluster.get(StatefulSet::KIND, "db").unwrap()["metadata"]["generation"],
        1
    );
}

#[test]
fn a_claim_that_grows_after_staging_keeps_its_size() {
    for phase in [None, Some(Phase::Retaining)] {
        let mut world = World::new("Retain");
        world.set_spec(&json!({"suspend": phase.is_none()}));
        world.run_until(|world| phase.is_some() && world.journal().map(|it| it.phase) == phase);
        world.advance(2);
        let size = json!({"storage": "2Gi"});
        let grown =
            json!({"spec": {"resources": {"requests": size}}, "status": {"capacity": size}});
        world.cluster.patch(Claim::KIND, CLAIMS[0], &grown);
        world.set_spec(&json!({"suspend": false}));
        world.settle();
        assert_eq!((world.phase(), world.data()), ("Restored", RESTORED));
        let claim = world.cluster.get(Claim::KIND, CLAIMS[0]).unwrap();
        assert_eq!(claim["status"]["capacity"], size);
    }
}

#[test]
fn a_successor_takes_over_the_annotations_of_people_and_not_those_of_kubernetes() {
    let mut world = World::new("Retain");
    let annotations = json!({"team": "shop", "pv.kubernetes.io/bind-completed": "yes"});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"volumeMode": "Block"}});
    world.cluster.patch(Claim::KIND, CLAIMS[0], &patch);
    world.settle();
    let claim = world.cluster.get(Claim::KIND, CLAIMS[0]).unwrap();
    assert_eq!(claim["metadata"]["annotations"], json!({"team": "shop"}));
}

#[test]
fn pods_that_all_crash_are_stopped() {
    let mut world = World::new("Retain");
    for pod in ["db-0", "db-1"] {
        world
            .cluster
            .patch(Pod::KIND, pod, &json!({"status": {"conditions": []}}));
    }
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Restored", RESTORED));
}

#[test]
fn no_pod_stops_for_a_claim_that_would_not_go_or_a_volume_that_cannot_be_kept() {
    let unready = json!({"metadata": {"finalizers": ["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}});
    let deleted = json!({"metadata": {"finalizers": ["pv-protection"], "deletionTimestamp": "2026-01-01T00:00:00Z"}});
    for (kind, patch, reason) in [
        (Claim::KIND, unready, "AwaitingSnapshot"),
        (Volume::KIND, deleted, "VolumeTerminating"),
    ] {
        for mut world in [World::new("Retain"), in_phase(&Phase::Retaining)] {
            let name = if kind == Claim::KIND {
                CLAIMS[0].to_owned()
            } else {
                volume_with(&world, OLD[0])
            };
            world.cluster.patch(kind, &name, &patch);
            world.settle();
            assert_eq!(world.reasons(), [reason]);
            assert_eq!(world.cluster.list(Pod::KIND).count(), 2);
        }
    }
}

#[test]
fn a_foreign_finalizer_that_keeps_a_deleted_claim_is_named() {
    let mut world = World::new("Retain");
    world.cluster.patch(
        Claim::KIND,
        CLAIMS[0],
        &json!({"metadata": {"finalizers": ["example.com/keep"]}}),
    );
    world.settle();
    assert_eq!(
        (world.phase(), &world.reasons()[0][..]),
        ("Swapping", "ClaimTerminating")
    );
}

#[test]
fn no_claim_is_deleted_under_a_set_that_would_replace_it_by_an_empty_one() {
    let mut world = in_phase(&Phase::Swapping);
    let staged = volume_with(&world, RESTORED[0]);
    world.cluster.patch(
        Volume::KIND,
        &staged,
        &json!({"spec": {"volumeAttributesClassName": "gold"}}),
    );
    world.scale(2);
    world.settle();
    assert_eq!(
        (world.data()[0], &world.reasons()[0][..]),
        (OLD[0], "ScaledUp")
    );
}

#[test]
fn a_claim_in_a_later_namespace_lets_no_kept_volume_expire() {
    let mut world = restored();
    world.cluster.delete(VolumeRestore::KIND, "r");
    world.namespace_uid = "second";
    world.advance(8 * 24);
    world.settle();
    assert_eq!(world.retained(), OLD);
}

#[test]
fn a_journal_that_arrives_after_its_swap_changes_nothing() {
    let mut world = in_phase(&Phase::Retaining);
    let late = world.cluster.list(SECRET).next().unwrap().clone();
    world.settle();
    world.create(SECRET, text(&late, "/metadata/name"), &late);
    world.settle();
    assert_eq!(
        (world.phase(), world.data(), world.journal()),
        ("Restored", RESTORED, None)
    );
}

#[test]
fn a_swap_that_is_stopped_again_while_it_starts_still_finishes() {
    let mut world = in_phase(&Phase::Starting);
    world.run_until(|world| world.retained().len() == 3);
    world.scale(0);
    world.cluster.delete(Claim::KIND, CLAIMS[1]);
    world.settle();
    assert_eq!((world.phase(), world.data()), ("Restored", RESTORED));
}

#[test]
fn a_journal_is_not_closed_on_a_status_that_only_the_cache_has() {
    let mut world = about_to_close();
    let stale = world.cluster.clone();
    let stopping = json!({"status": {"phase": "Stopping"}});
    world.cluster.patch(VolumeRestore::KIND, "r", &stopping);
    reconcile_from(&mut world, &stale);
    world.settle();
    assert_eq!(world.reasons(), ["Suspended"]);
}

#[test]
fn a_stale_cache_does_not_take_back_the_outcome_of_a_journal() {
    let mut world = about_to_close();
    let mut stale = world.cluster.clone();
    let marked = json!({"metadata": {"annotations": {Restoring::ANNOTATION: "{}"}}});
    stale.patch(Claim::KIND, CLAIMS[0], &marked);
    reconcile_from(&mut world, &stale);
    assert_eq!(world.phase(), "Pending");
}

#[test]
fn a_mark_that_arrives_after_a_rollback_is_removed_unless_it_is_another_restores() {
    let mut world = about_to_close();
    world.settle();
    for (claim, restore) in CLAIMS.into_iter().zip(["r", "other"]) {
        let mark = Restoring::new(restore.into(), Stage::Starting, Timestamp::MAX).encode();
        let marked = json!({"metadata": {"annotations": {Restoring::ANNOTATION: mark}}});
        world.cluster.patch(Claim::KIND, claim, &marked);
    }
    world.settle();
    let is_marked = |name| {
        let claim = world.cluster.view::<Claim>(Claim::KIND, name).unwrap();
        Restoring::of(&claim, world.now).is_some()
    };
    assert_eq!(CLAIMS.map(is_marked), [false, true]);
}

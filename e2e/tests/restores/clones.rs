//! Restores under another name.

use holdkeeper_e2e::{Object, Requests, fixtures, json};

use crate::backups::support::{SCHEDULE, SNAPSHOTS};
use crate::restores::support::*;

#[test]
fn a_clone_gets_claims_and_then_its_sets_labels_and_leaves_the_source_alone() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    db.create(clone());
    let storage = cluster.storage();
    assert_eq!(storage.read("data-copy-0"), "backed up data-db-0");
    assert_eq!(storage.read("data-copy-1"), "backed up data-db-1");
    assert_eq!(db.get("pvc/data-copy-0").label("app"), None);
    assert_eq!(db.names("sts"), ["db"]);

    db.apply(fixtures::stateful_set("copy", 2, &[("data", "1Gi")]));
    db.wait_ready("sts/copy");
    db.wait_field("pvc/data-copy-1", "/metadata/labels/app", "copy");
    db.wait_phase("copy", "Restored");

    db.delete("volumerestore/copy");
    db.wait_gone("volumerestore/copy");
    holdkeeper.assert_silent();
    assert!(db.list("pvc").iter().all(|claim| !claim.is_terminating()));
    db.wait_volumes(&[BACKED_UP, LATER]);
    assert_eq!(db.identities(), before);
    let volumes = Requests::writes().resource("persistentvolumes");
    assert_eq!(holdkeeper.proxy().count(volumes), 0);
}

#[test]
fn a_clone_that_waits_for_its_pods_keeps_its_snapshots() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class().with("volumeBindingMode: WaitForFirstConsumer"));
    let db = Database::start(&cluster, &cluster, set(1));
    let holdkeeper = cluster.start_holdkeeper();
    db.back_up();
    db.patch(SCHEDULE, json!({"spec": {"retention": {"last": 1}}}));
    let chosen = format!("{SNAPSHOTS}/{}", db.names(SNAPSHOTS)[0]);
    db.create(clone());
    db.wait_exists("pvc/data-copy-0");
    db.run("second");
    holdkeeper.settle();
    assert!(!db.get(&chosen).is_terminating());

    db.apply(fixtures::stateful_set("copy", 1, &[("data", "1Gi")]));
    db.wait_ready("sts/copy");
    assert_eq!(cluster.storage().read("data-copy-0"), "backed up data-db-0");
    db.wait_gone(&chosen);
}

//! The Lease of a leader that runs the release.

use std::time::Instant;

use holdkeeper_e2e::{Cluster, Object, Value, eventually_eq, json};

use crate::upgrade::records::restore;

const LEASE: &str = "lease/holdkeeper";

#[test]
fn the_old_leaders_flags_are_shown_and_its_lease_is_waited_out() {
    let cluster = Cluster::start();
    restore(&cluster, "lease");
    let old = cluster.system().get(LEASE);

    // There is no ConfigMap, so the flags can only come from the Lease. It is renewed for each
    // try, as its holder would, since `status` ignores the flags of an expired one.
    eventually_eq(
        "status shows the flags",
        json!({"backups.dry-run": "yes"}),
        || {
            restore(&cluster, "lease");
            let status = cluster.cli(&["status", "-o", "json"]).stdout;
            serde_json::from_str::<Value>(&status).unwrap()["flags"].take()
        },
    );

    let started = Instant::now();
    cluster.start_holdkeeper();
    let duration = old["spec"]["leaseDurationSeconds"].as_u64().unwrap();
    assert!(started.elapsed().as_secs() >= duration, "it led too soon");
    let new = cluster.system().get(LEASE);
    assert_eq!(new.uid(), old.uid());
    assert_ne!(new["spec"]["holderIdentity"], old["spec"]["holderIdentity"]);
    assert_eq!(new["spec"]["leaseTransitions"], 1);
}

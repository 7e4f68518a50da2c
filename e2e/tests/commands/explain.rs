use holdkeeper_e2e::{Cluster, Object, Value, eventually, json};

use crate::commands::{REQUESTED, as_tenant, assert_says, block_a_resize, resource};

#[test]
fn a_claim_its_set_and_its_policy_give_the_recorded_reason_also_to_a_tenant() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    block_a_resize(&cluster);
    holdkeeper.settle();
    let recorded = cluster.wait_blocked("volumepolicy/db", "ClassNotExpandable");
    let parts = [
        "needs a person",
        recorded.text("/message"),
        recorded.text("/remedy"),
    ];

    for object in ["pvc/data-db-0", "sts/db", "volumepolicy/db"] {
        assert_says(&cluster.cli(&["explain", object]).success(), &parts);
    }
    assert_says(
        &as_tenant(&cluster, &["explain", "pvc/data-db-0"]).success(),
        &parts,
    );
    assert_says(
        &as_tenant(&cluster, &["explain", "node/a"]).success(),
        &["may not read all nodeupdategroups"],
    );
    assert_says(
        &as_tenant(&cluster, &["explain", "sts/db", "-n", "velero"]).failure(),
        &["you may read neither"],
    );

    let json = cluster
        .cli(&["explain", "claim", "data-db-0", "-o", "json"])
        .success();
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["waits"][0]["message"], recorded["message"]);
    assert_eq!(json["waits"][0]["recordedBy"]["kind"], "VolumePolicy");
}

#[test]
fn a_node_waits_behind_the_one_that_holds_the_slot() {
    let cluster = Cluster::start();
    cluster.add_nodes(["a", "b"]);
    let _holdkeeper = cluster.start_holdkeeper();

    cluster.annotate("node/a", REQUESTED, "up\u{1b}[2J\u{9b}date");
    cluster.wait_event("node/a", "NoUpdateGroup");
    let text = cluster.cli(&["explain", "node/a"]).success();
    assert_says(&text, &["the token up [2J date", "NoUpdateGroup"]);
    let text = eventually("the Lease shows the wait", || {
        let text = cluster.cli(&["explain", "node/a"]).success();
        text.contains("recorded by Lease").then_some(text)
    });
    assert_says(&text, &["the token up [2J date"]);

    cluster.apply(resource("NodeUpdateGroup", json!({"allNodes": true})));
    cluster.wait_blocked("nodeupdategroup/db", "Updating");
    cluster.annotate("node/b", REQUESTED, "t");
    cluster.wait_blocked("nodeupdategroup/db", "BudgetFull");
    let text = eventually("the chain is whole", || {
        let text = cluster.cli(&["explain", "node/b"]).success();
        if text.contains("Updating: ") {
            Ok(text)
        } else {
            Err(text)
        }
    });
    assert_says(
        &text,
        &[
            "Node b is waiting",
            "BudgetFull: ",
            "behind Node a",
            "Granted for ",
        ],
    );
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
}

#[test]
fn an_unknown_kind_or_name_gets_one_clear_line() {
    let cluster = Cluster::start();
    for (object, cause) in [
        ("pod/a", "cannot explain a \"pod\"; the kinds are node,"),
        ("node/nobody", "there is no Node nobody"),
        (
            "sts/nobody",
            "there is no StatefulSet nobody in the namespace scenario-",
        ),
        ("node", "KIND/NAME"),
        ("node/..", ".."),
    ] {
        let error = cluster.cli(&["explain", object]).failure();
        assert_says(&error, &[cause]);
        assert_eq!(error.lines().count(), 1, "{error}");
    }
}

//! Lists of a kind with more objects than a page holds.

use holdkeeper_e2e::{Cluster, Holdkeeper, Object, Requests, fixtures, json};

use crate::runtime::{ask_for_label, label, wait_for_label};

/// With the claim `data`, one more than a page of the first list.
const SPARES: u32 = 500;
const CLAIMS: &[(&str, &str)] = &[("kind", "PersistentVolumeClaim")];

/// The claim that Holdkeeper is to label comes last, after the first page.
fn crowded() -> Cluster {
    let cluster = Cluster::start();
    ask_for_label(&cluster, "1");
    for number in 0..SPARES {
        let spare = fixtures::claim(&format!("a-{number}"), "1Gi");
        cluster.create(spare.with(json!({"spec": {"volumeName": "absent"}})));
    }
    cluster
}

fn lists() -> Requests {
    Requests::to("list", "persistentvolumeclaims")
}

/// How each list of claims was asked for.
fn pages_listed(holdkeeper: &Holdkeeper) -> Vec<&'static str> {
    let requests = holdkeeper.proxy().requests(lists());
    let page = |uri: &str| match uri {
        _ if uri.contains("resourceVersion=") => "a possibly old page",
        _ if uri.contains("continue=") => "next page",
        _ => "first page",
    };
    requests.iter().map(|list| page(&list.uri)).collect()
}

#[test]
fn every_list_is_a_consistent_read_in_pages_and_a_bad_object_spoils_no_other() {
    let cluster = crowded();
    let launch = cluster.holdkeeper();
    let claims = Requests::all().resource("persistentvolumeclaims");
    launch.proxy().rewrite(claims, |claim| {
        if claim.name() == "a-50" {
            claim["spec"]["resources"]["requests"]["storage"] = json!("lots");
        }
    });
    let holdkeeper = launch.start();
    wait_for_label(&cluster, "1");
    holdkeeper.wait_metric("holdkeeper_cache_objects", CLAIMS, SPARES);
    holdkeeper.wait_metric("holdkeeper_cache_unreadable_objects", CLAIMS, 1);
    assert_eq!(pages_listed(&holdkeeper), ["first page", "next page"]);

    holdkeeper.proxy().freeze_watches("persistentvolumeclaims");
    ask_for_label(&cluster, "2");
    wait_for_label(&cluster, "2");
    cluster.create(fixtures::claim("late", "1Gi"));
    holdkeeper.proxy().expire_watches("persistentvolumeclaims");
    holdkeeper.wait_metric("holdkeeper_cache_objects", CLAIMS, SPARES + 1);
    let relist = pages_listed(&holdkeeper).split_off(2);
    assert_eq!(relist, [&["first page"][..], &["next page"; 5]].concat());
}

#[test]
fn a_list_whose_second_page_hangs_is_not_acted_on_and_starts_again() {
    let cluster = crowded();
    let launch = cluster.holdkeeper().args(["--request-timeout", "5s"]);
    launch.proxy().hang_mid_body(lists().nth(2));
    // Of the lists that the first fault lets by, all but the first.
    let failing = launch.proxy().answer(lists().nth(2).times(usize::MAX), 500);
    let holdkeeper = launch.spawn();

    cluster.wait_reason("volumepolicy/db", "Ready", "KindSyncing");
    assert_eq!(holdkeeper.http_get("/readyz").0, 503);
    assert_eq!(label(&cluster), "");
    failing.lift();
    wait_for_label(&cluster, "1");
    holdkeeper.wait_metric("holdkeeper_cache_objects", CLAIMS, SPARES + 1);
    let pages_listed = pages_listed(&holdkeeper);
    assert_eq!(pages_listed[..2], ["first page", "next page"]);
    assert!(
        pages_listed.ends_with(&["first page", "next page"]),
        "{pages_listed:?}"
    );
}

#[test]
fn a_page_that_is_cut_short_is_asked_for_again_and_never_logged() {
    let cluster = crowded();
    cluster.set_flags(&[("log.level", "info,kube_client=trace")]);
    let launch = cluster.holdkeeper();
    let cut = launch.proxy().truncate(lists().nth(2));
    let holdkeeper = launch.start();
    wait_for_label(&cluster, "1");
    holdkeeper.wait_metric("holdkeeper_cache_objects", CLAIMS, SPARES + 1);
    assert_eq!(cut.hits(), 1);
    // kube logs a body that it cannot decode, and Secrets are listed in the same way.
    let logs = holdkeeper.logs();
    assert!(!logs.contains("PersistentVolumeClaimList"), "{logs}");
}

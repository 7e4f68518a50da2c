//! From the verdicts on single claims to the steps of a policy.

use holdkeeper_api::volumes::GrowthCause;

use super::*;
use crate::usage::record::{Grown, Resize};
use crate::usage::verdict::{Assessment, Verdict};

const OWN: &str = "it is running out of space";
const SIBLING: &str = "another claim of its template has to grow";

/// A policy with `autoGrow`, whose claims all have enough space.
fn world(mut rule: Value, mut spec: Value) -> World {
    rule["maxSize"] = json!(rule["maxSize"].as_str().unwrap_or("100Gi"));
    spec["claims"] = json!([{"autoGrow": rule}]);
    let mut world = World::new(spec);
    for pod in &mut world.pods {
        pod.node = Some("a".into());
    }
    (0..3).for_each(|ordinal| judge(&mut world, ordinal, Verdict::Enough));
    world
}

fn judge(world: &mut World, ordinal: u32, verdict: Verdict) {
    let usage = world.usage.get_or_insert(Ok(Assessments::new()));
    let assessment = Assessment {
        verdict,
        figures: None,
    };
    usage
        .as_mut()
        .unwrap()
        .insert(format!("data-db-{ordinal}").into(), assessment);
}

fn wants(world: &mut World, ordinal: u32, to: &str) {
    let (to, cause) = (size(to), GrowthCause::Bytes);
    judge(world, ordinal, Verdict::Grow { to, cause });
}

/// The claim's annotation says that `autoGrow` chose `target`.
fn recorded(claim: &mut Claim, target: &str) {
    let last = Resize {
        from: size("10Gi"),
        target: size(target),
        at: at(NOW - 100),
        cause: Some(GrowthCause::Bytes),
        sample: None,
        backup_skipped: false,
    };
    let record = Grown {
        last: Some(last),
        times: vec![last.at],
    };
    put(
        &mut claim.meta.annotations,
        Grown::ANNOTATION,
        Some(&record.encode()),
    );
}

fn request(ordinal: u32, size: &str, why: &str) -> String {
    format!("data-db-{ordinal}: request {size} ({why})")
}

/// Stores the status that the plan reports.
fn store_status(world: &mut World) {
    world.policy.status = decode(json!(world.plan().reports[0].status(at(NOW))));
}

#[test]
fn the_claims_of_a_template_grow_together_unless_told_otherwise() {
    let steps = |rule, spec| world(rule, spec).after(|it| wants(it, 1, "13Gi")).steps();
    let all = [
        request(0, "13Gi", SIBLING),
        request(1, "13Gi", OWN),
        request(2, "13Gi", SIBLING),
    ];
    assert_eq!(steps(json!({}), json!({})), all);
    assert_eq!(steps(json!({"together": false}), json!({})), all[1..2]);
    let selector = json!({"claimSelector": {"matchLabels": {"app": "db"}}});
    assert_eq!(steps(json!({}), selector), all[1..2]);
    assert!(steps(json!({}), json!({"suspend": true})).is_empty());
}

#[test]
fn after_a_crash_the_siblings_take_the_recorded_size_and_no_other() {
    let mut world = world(json!({}), json!({}));
    grown(&mut world.claims[0], "13Gi");
    recorded(&mut world.claims[0], "13Gi");
    wants(&mut world, 1, "14Gi");
    assert_eq!(
        world.steps(),
        [request(1, "13Gi", OWN), request(2, "13Gi", SIBLING)]
    );
}

#[test]
fn an_edited_record_exceeds_neither_the_ceiling_nor_the_claims_own_request() {
    let mut world = world(json!({"maxSize": "20Gi"}), json!({}));
    recorded(&mut world.claims[0], "1Ti");
    assert!(world.steps().is_empty());
    grown(&mut world.claims[0], "1Ti");
    assert_eq!(
        world.steps(),
        [request(1, "20Gi", SIBLING), request(2, "20Gi", SIBLING)]
    );

    put(
        &mut world.claims[0].meta.annotations,
        Grown::ANNOTATION,
        Some(r#"{"format": 2}"#),
    );
    wants(&mut world, 0, "2Ti");
    assert_eq!(
        (world.steps(), world.reason()),
        (vec![], "RecordUnknown".into())
    );
}

#[test]
fn a_short_quota_gives_the_largest_size_that_fits_every_claim() {
    let with_room = |room| {
        world(json!({}), json!({})).after(|world| {
            wants(world, 0, "13Gi");
            world.limit("requests.storage", room);
        })
    };
    assert_eq!(with_room("9Gi").steps()[0], request(0, "13Gi", OWN));
    assert_eq!(with_room("8Gi").steps()[2], request(2, "12Gi", SIBLING));
    assert!(with_room("8Gi").message_of("QuotaShort").is_some());
    let full = with_room("2Gi");
    assert_eq!(
        (full.steps(), full.reason()),
        (vec![], "QuotaExceeded".into())
    );
}

#[test]
fn a_sibling_keeps_to_its_own_ration_and_another_tools_claim_is_left_alone() {
    let mut world = world(json!({"maxPerDay": 1}), json!({}));
    wants(&mut world, 0, "13Gi");
    requested(&mut world.claims[1], "10Gi", 3600);
    put(
        &mut world.claims[2].meta.annotations,
        "resize.topolvm.io/storage_limit",
        Some("1Ti"),
    );
    wants(&mut world, 2, "20Gi");
    assert_eq!(world.steps(), [request(0, "13Gi", OWN)]);
    assert!(world.message_of("GrowthRationed").is_some());
    assert!(world.message_of("OtherAutoscaler").is_some());
}

#[test]
fn the_target_is_frozen_while_a_backup_is_awaited_and_until_the_timeout() {
    let backup = json!({"backupBeforeResize": {"scheduleName": "none", "timeout": "15m"}});
    let mut world = world(json!({"together": false}), backup);
    wants(&mut world, 0, "13Gi");
    store_status(&mut world);
    wants(&mut world, 0, "15Gi");
    assert_eq!(
        (world.steps(), world.plan().wake),
        (vec![], Some(at(NOW + 900)))
    );

    let pending = world.policy.status.details.backup_wanted.as_mut().unwrap();
    pending.wanted.since = at(NOW - 900);
    wants(&mut world, 1, "14Gi");
    assert_eq!(
        world.steps(),
        [request(0, "13Gi", OWN), request(1, "14Gi", OWN)]
    );
    assert!(world.message_of("BackupSkipped").is_some());
}

#[test]
fn the_template_follows_a_claim_that_is_at_its_ceiling() {
    let mut world = world(
        json!({"maxSize": "12Gi"}),
        json!({"templateUpdate": "Recreate"}),
    );
    for claim in &mut world.claims {
        grown(claim, "12Gi");
        recorded(claim, "12Gi");
    }
    judge(&mut world, 0, Verdict::AtMaxSize(GrowthCause::Bytes));
    assert_eq!(world.steps(), ["db: re-create it with new claim templates"]);
    assert_eq!(world.message_of("ManifestBehind"), None);
    world.sets[0].templates[0].size = size("12Gi");
    assert!(world.steps().is_empty() && world.message_of("ManifestBehind").is_some());
    world.policy.spec.claims[0].rule.size = Some(size("12Gi"));
    assert_eq!(world.message_of("ManifestBehind"), None);
}

#[test]
fn a_new_leader_keeps_the_waits_until_it_has_a_sample() {
    let mut world = world(json!({}), json!({}));
    judge(&mut world, 0, Verdict::AtMaxSize(GrowthCause::Bytes));
    store_status(&mut world);
    judge(&mut world, 0, Verdict::Pending);
    assert_eq!(world.waits(), world.policy.status.standing.waits);
    assert_eq!(world.reason(), "AtMaxSize");
    judge(&mut world, 0, Verdict::Enough);
    assert_eq!(world.reason(), "InSync");
}

#[test]
fn someone_elses_expansion_is_reported_since_it_holds_up_growth() {
    let mut world = world(json!({}), json!({}));
    world.claims[0].requested = size("1Pi");
    set_resize_status(&mut world.claims[0], "ControllerResizeInfeasible");
    judge(&mut world, 0, Verdict::Resizing);
    assert_eq!(
        (world.steps(), world.reason()),
        (vec![], "ResizeInfeasible".into())
    );
}

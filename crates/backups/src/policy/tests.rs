//! Plans for the policy `nightly` and the namespace `shop`.

use std::sync::Arc;

use holdkeeper_api::backups::{BackupPolicy, keys};
use holdkeeper_api::{Flags, Plan};
use serde_json::{Value, json};

use super::observe::{Demand, ObservedNamespace, ObservedPolicy};
use super::plan::plan;
use super::step::Step;
use super::template::Template;
use crate::catalog::tests::{hour, with};

fn policy(expression: &str) -> Arc<BackupPolicy> {
    let template = json!({
        "schedule": expression, "startingDeadline": null, "snapshots": {"allClaims": true},
        "retention": {"last": 3}, "fieldOfALaterRelease": {"a": [1]},
    });
    let metadata = json!({"name": "nightly", "uid": "ours"});
    let spec = json!({"allNamespaces": true, "template": template});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn plan_for(expression: &str, demand: Demand, schedule: Option<&Value>) -> Plan<Step> {
    let namespace = ObservedNamespace {
        name: "shop".into(),
        demand,
        schedule: Ok(schedule.map(|it| serde_json::from_value(it.clone()).unwrap())),
    };
    let policy = policy(expression);
    let scope = Ok((Template::of(&policy).unwrap(), vec![namespace]));
    plan(
        &ObservedPolicy { policy, scope },
        &Flags::default(),
        hour(0),
    )
}

/// The schedule as the policy creates it.
fn created() -> Value {
    let steps = plan_for("@daily", Demand::Claims, None).steps;
    let [Step::Create { key, manifest }] = steps.as_slice() else {
        panic!("{steps:?}");
    };
    with(manifest.clone(), &["metadata", "name"], &key.name)
}

/// The first word of each step, and the reason of each wait.
fn summary(plan: &Plan<Step>) -> String {
    let steps = plan.steps.iter().map(ToString::to_string);
    let verbs = steps.map(|step| step.split(' ').next().unwrap().to_owned());
    let reasons = plan.reports[0].waits.iter().map(|it| it.reason.to_string());
    verbs.chain(reasons).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_policy_touches_only_its_own_schedule_and_none_that_is_running() {
    use Demand::{Backups, Claims, NotSelected, Nothing};
    let owners = ["metadata", "ownerReferences"];
    let edited = || with(created(), &["spec", "suspend"], true);
    let theirs = with(edited(), &owners, json!([]));
    let mut predecessors = edited();
    predecessors["metadata"]["ownerReferences"][0]["uid"] = "earlier".into();
    let leaving = with(edited(), &["metadata", "deletionTimestamp"], hour(0));
    let running = with(created(), &["status", "runs"], json!([{}]));
    for (demand, schedule, expected) in [
        (Claims, None, "create SchedulesPending"),
        (Backups, None, ""),
        (Nothing, None, ""),
        (Claims, Some(&created()), ""),
        (Backups, Some(&created()), ""),
        (Backups, Some(&edited()), "make SchedulesPending"),
        (Nothing, Some(&created()), "delete SchedulesPending"),
        (NotSelected, Some(&created()), "delete SchedulesPending"),
        (NotSelected, Some(&running), "AwaitingRun"),
        (Claims, Some(&theirs), "ScheduleNameTaken"),
        (NotSelected, Some(&theirs), ""),
        (Claims, Some(&predecessors), "SchedulesPending"),
        (NotSelected, Some(&predecessors), ""),
        (Claims, Some(&leaving), "SchedulesPending"),
    ] {
        let plan = plan_for("@daily", demand, schedule);
        assert_eq!(summary(&plan), expected, "{demand:?} {schedule:?}");
    }
}

#[test]
fn every_edit_is_put_back_by_one_patch() {
    let wanted = created();
    assert_eq!(wanted["spec"]["historyID"], "policy-nightly");
    assert_eq!(wanted["spec"]["fieldOfALaterRelease"], json!({"a": [1]}));
    for edit in [
        json!({"spec": {"schedule": "@yearly", "historyID": null}}),
        json!({"spec": {"retention": {"last": null, "maxAge": "1d"}}}),
        json!({"spec": {"snapshots": {"storageClassNames": ["none"]}}}),
        json!({"spec": {"snapshots": null, "velero": {"template": {}}}}),
        json!({"spec": {"fieldOfALaterRelease": {"a": [], "b": 1}}}),
        json!({"metadata": {"labels": {keys::POLICY: null}}}),
    ] {
        let mut schedule = created();
        json_patch::merge(&mut schedule, &edit);
        let steps = plan_for("@daily", Demand::Claims, Some(&schedule)).steps;
        let [Step::Update { patch, .. }] = steps.as_slice() else {
            panic!("{edit}: {steps:?}");
        };
        json_patch::merge(&mut schedule, patch);
        assert_eq!(schedule, wanted, "{edit}");
    }
}

#[test]
fn a_bad_expression_reaches_no_schedule() {
    for (expression, reason) in [
        ("61 * * * *", "InvalidSchedule"),
        ("@every 1s", "TooFrequent"),
    ] {
        let plan = plan_for(expression, Demand::Claims, Some(&created()));
        assert_eq!(summary(&plan), reason);
    }
}

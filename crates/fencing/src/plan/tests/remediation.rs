//! What a FenceRemediation does to its NodeFence, and tells NodeHealthCheck.

use std::sync::Arc;

use holdkeeper_api::fencing::{
    FenceRemediation, FenceRemediationSpec, FenceTrigger, Phase, PowerMode, TRIGGER,
};
use holdkeeper_api::{Meta, Plan};
use serde_json::json;

use super::bmc::OTHER_UUID;
use super::power::LOCAL;
use super::world::{World, view};
use crate::observe::RemediationInput;
use crate::plan::plan_remediations;
use crate::remediation::step::{RemediationOp, RemediationStep};
use crate::step::Step;

fn remediation(is_timed_out: bool) -> FenceRemediation {
    let mut metadata =
        json!({"name": "a", "uid": "r", "finalizers": [FenceRemediationSpec::FINALIZER]});
    if is_timed_out {
        metadata["annotations"] = json!({"remediation.medik8s.io/nhc-timed-out": "now"});
    }
    view(json!({"metadata": metadata, "spec": {}}))
}

fn plan(world: &World, remediation: FenceRemediation) -> Plan<RemediationStep> {
    let input = RemediationInput {
        remediations: vec![(Arc::new(remediation), world.node_state("a"))],
        nodes: world.nodes.values().cloned().map(Arc::new).collect(),
        fences: world.fences.iter().cloned().map(Arc::new).collect(),
        undecodable: None,
    };
    plan_remediations(&input, &world.flags(), world.now)
}

fn actions(world: &World, remediation: FenceRemediation) -> Vec<RemediationOp> {
    let steps = plan(world, remediation).steps.into_iter();
    steps.map(|step| step.action).collect()
}

/// Node a is dead, and its remediation has just created a NodeFence.
fn remediated() -> World {
    let mut world = World::with_power("ceph", "if-needed", LOCAL);
    let planned = actions(world.die("a"), remediation(false));
    let [RemediationOp::CreateFence(fence)] = &planned[..] else {
        panic!("no NodeFence is created: {planned:?}");
    };
    world.take(&Step::CreateNodeFence(fence.clone()));
    world
}

#[test]
fn a_timeout_leaves_a_fence_alone_that_a_person_has_taken_over() {
    for was_reset in [false, true] {
        let mut world = remediated();
        world.bmc.is_reachable = was_reset;
        world.settle().fence().spec.power = Some(PowerMode::Always);
        match actions(&world, remediation(true))[..] {
            [RemediationOp::ForbidPower(_)] if was_reset => {}
            [RemediationOp::DeleteFence(_)] if !was_reset => {}
            ref other => panic!("{was_reset}: {other:?}"),
        }
        let labels = [
            (TRIGGER, FenceTrigger::Request.name()),
            (Meta::EXCLUDE_FROM_BACKUP, "true"),
        ];
        world.fence().meta.labels = labels.into_iter().collect();
        assert_eq!(actions(&world, remediation(true)), []);
    }
}

#[test]
fn a_machine_that_cannot_be_reset_fails_the_remediation_only_before_the_first_reset() {
    let mistakes: [fn(&mut World); 2] = [
        |world| world.bmc.uuid = OTHER_UUID,
        |world| world.powers.clear(),
    ];
    for (mistake, reason) in mistakes.into_iter().zip(["WrongMachine", "NoPowerControl"]) {
        for (was_reset, expected) in [(false, "False"), (true, "Unknown")] {
            let mut world = remediated();
            world.bmc.is_reachable = was_reset;
            world.settle().bmc.is_reachable = true;
            mistake(&mut world);
            assert!(world.settle().waits_for(reason) && world.state().0 == Phase::Fencing);
            let mut remediation = remediation(false);
            let report = plan(&world, remediation.clone()).reports.remove(0);
            remediation.status = view(json!(report.status(world.now)));
            let succeeded = remediation.status.standing.condition("Succeeded").unwrap();
            assert_eq!(json!(succeeded.status), expected, "{reason}");
        }
    }
}

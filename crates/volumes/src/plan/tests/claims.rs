//! Which claims are patched, and what their state is.

use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::volumes::ClaimState::*;

use super::*;

/// What is done to `data-db-0`, and its state.
fn first(world: &World) -> (Option<String>, Option<ClaimState>) {
    let steps = world.steps();
    let step = steps
        .iter()
        .find_map(|step| step.strip_prefix("data-db-0: "));
    (step.map(str::to_owned), world.state_of("data-db-0"))
}

#[test]
fn a_size_is_a_minimum_and_is_compared_by_value() {
    for (wanted, step, state) in [
        ("10Gi", None, InSync),
        ("10240Mi", None, InSync),
        ("10737418240", None, InSync),
        ("1.073741824e10", None, InSync),
        ("10G", None, Larger),
        ("10737418241", Some("request 10737418241"), Pending),
        ("0.5Ti", Some("request 512Gi"), Pending),
    ] {
        let expected = (step.map(str::to_owned), Some(state));
        assert_eq!(first(&World::growing_to(wanted)), expected, "{wanted}");
    }
}

#[test]
fn an_expansion_is_followed_to_its_end() {
    let rows: [(Edit, ClaimState); 12] = [
        (|_| {}, Requested),
        (
            |w| set_resize_status(&mut w.claims[0], "ControllerResizeInProgress"),
            ControllerResizing,
        ),
        (
            |w| set_resize_status(&mut w.claims[0], "ControllerResizeInfeasible"),
            Infeasible,
        ),
        (
            |w| set_resize_status(&mut w.claims[0], "ControllerResizeFailed"),
            Infeasible,
        ),
        (
            |w| set_resize_status(&mut w.claims[0], "NodeResizeInfeasible"),
            Infeasible,
        ),
        (
            |w| set_resize_status(&mut w.claims[0], "SomethingNew"),
            Requested,
        ),
        (|w| awaiting_node(&mut w.claims[0], 599), NodePending),
        (|w| awaiting_node(&mut w.claims[0], 600), Stalled),
        (|w| requested(&mut w.claims[0], "20Gi", 600), Stalled),
        (|w| w.claims[0].phase = ClaimPhase::Pending, Unbound),
        (|w| grown(&mut w.claims[0], "20Gi"), InSync),
        (|w| grown(&mut w.claims[0], "21Gi"), Larger),
    ];
    for (row, (edit, state)) in rows.into_iter().enumerate() {
        let world = World::growing_to("20Gi").after(|w| requested(&mut w.claims[0], "20Gi", 1));
        assert_eq!(first(&world.after(edit)), (None, Some(state)), "row {row}");
    }
}

#[test]
fn the_time_without_a_pod_does_not_count_towards_a_stall() {
    let mut world = World::growing_to("20Gi");
    awaiting_node(&mut world.claims[2], 9000);
    world.pods.pop();
    world.sets[0].ordinals = 0..2;
    assert_eq!(world.state_of("data-db-2"), Some(AwaitingMount));

    world.sets[0].ordinals = 0..3;
    assert_eq!(world.state_of("data-db-2"), Some(NodePending));
    world.pods.push(pod(2));
    world.pods[2].meta.created = at(NOW - 100).into();
    assert_eq!(world.state_of("data-db-2"), Some(NodePending));
    assert_eq!(world.plan().wake, Some(at(NOW + 500)));
}

#[test]
fn an_infeasible_request_is_lowered_only_if_it_is_our_own() {
    for (wanted, ours, status, step) in [
        (
            "20Gi",
            true,
            "ControllerResizeInfeasible",
            Some("request 20Gi"),
        ),
        ("10Gi", true, "ControllerResizeInfeasible", None),
        ("20Gi", false, "ControllerResizeInfeasible", None),
        ("20Gi", true, "ControllerResizeInProgress", None),
    ] {
        let mut world = World::growing_to(wanted);
        let claim = &mut world.claims[0];
        requested(claim, if ours { "100Gi" } else { "15Gi" }, 1);
        claim.requested = size("100Gi");
        set_resize_status(claim, status);
        assert_eq!(first(&world).0.as_deref(), step, "{wanted} {ours} {status}");
    }
}

#[test]
fn a_blocked_policy_reports_its_reason_and_patches_nothing() {
    let rows: [(Edit, &str); 9] = [
        (|w| w.expandable = false, "ClassNotExpandable"),
        (
            |w| w.claims.iter_mut().for_each(|claim| claim.class = None),
            "ClassNotExpandable",
        ),
        (|w| w.limit("requests.storage", "29Gi"), "QuotaExceeded"),
        (
            |w| {
                w.limit(
                    "standard.storageclass.storage.k8s.io/requests.storage",
                    "29Gi",
                );
            },
            "QuotaExceeded",
        ),
        (
            |w| w.flags = [("volumes.resize", "off")].into(),
            "ResizeDisabled",
        ),
        (
            |w| w.flags = [("volumes.resize", "flase")].into(),
            "FlagRefused",
        ),
        (|w| w.policy.spec.suspend = true, "Suspended"),
        (|w| w.sets.clear(), "StatefulSetMissing"),
        (
            |w| w.other_policies.push(policy("older", 99, json!({}))),
            "PolicyConflict",
        ),
    ];
    for (edit, reason) in rows {
        let world = World::growing_to("20Gi").after(edit);
        assert_eq!((world.reason().as_str(), world.steps()), (reason, vec![]));
    }
}

#[test]
fn claims_grow_despite_unready_pods_owners_and_newer_policies() {
    let rows: [Edit; 6] = [
        |w| w.limit("requests.storage", "30Gi"),
        |w| w.limit("other.storageclass.storage.k8s.io/requests.storage", "0"),
        |w| {
            w.pods
                .iter_mut()
                .for_each(|pod| pod.readiness.ready = false);
        },
        |w| w.pods.clear(),
        |w| own(&mut w.sets[0].meta, "operator"),
        |w| w.other_policies.push(policy("newer", 101, json!({}))),
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        assert_eq!(
            World::growing_to("20Gi").after(edit).steps().len(),
            3,
            "row {row}"
        );
    }
}

#[test]
fn a_blocked_claim_is_not_patched_and_the_others_still_grow() {
    let rows: [(Edit, &str); 2] = [
        (
            |w| put(&mut w.claims[0].meta.labels, "app", Some("other")),
            "ClaimUnlabelled",
        ),
        (
            |w| {
                put(
                    &mut w.claims[0].meta.annotations,
                    Request::ANNOTATION,
                    Some(r#"{"format": 2}"#),
                );
            },
            "RecordUnknown",
        ),
    ];
    for (edit, reason) in rows {
        let world = World::growing_to("20Gi").after(edit);
        assert_eq!(world.reason(), reason);
        assert_eq!(
            world.steps(),
            ["data-db-1: request 20Gi", "data-db-2: request 20Gi"]
        );
    }
}

#[test]
fn an_attributes_class_is_followed_and_needs_no_resize_flag() {
    let mut world =
        World::new(json!({"claims": [{"size": "20Gi", "volumeAttributesClassName": "gp3"}]}));
    assert_eq!(
        first(&world).0.unwrap(),
        "request 20Gi and move to the attributes class gp3"
    );
    world.flags = [("volumes.resize", "off")].into();
    assert_eq!(first(&world).0.unwrap(), "move to the attributes class gp3");

    grown(&mut world.claims[0], "20Gi");
    world.claims[0].attributes_class = Some("gp3".into());
    for (status, state) in [
        ("Pending", Blocked),
        ("InProgress", Modifying),
        ("Infeasible", Infeasible),
    ] {
        world.claims[0].modification =
            decode(json!({"targetVolumeAttributesClassName": "gp3", "status": status}));
        assert_eq!(first(&world), (None, Some(state)));
    }
    world.claims[0].current_attributes_class = Some("gp3".into());
    assert_eq!(first(&world), (None, Some(InSync)));
}

#[test]
fn a_thousand_claims_all_grow_and_the_status_lists_the_worst() {
    let mut world = World::growing_to("20Gi");
    world.claims = (0..1000)
        .map(|ordinal| claim(&format!("data-db-{ordinal}")))
        .collect();
    assert_eq!(world.steps().len(), 1000);

    for claim in &mut world.claims {
        requested(claim, "20Gi", 600);
        claim.conditions =
            decode(json!([{"type": "ControllerResizeError", "message": "x".repeat(4096)}]));
    }
    set_resize_status(&mut world.claims[999], "ControllerResizeInfeasible");
    let details = world.details();
    assert_eq!(details.claims[0].status.name, "data-db-999");
    assert_eq!(
        json!(details.states),
        json!({"Infeasible": 1, "Stalled": 999})
    );
    let status = world.plan().reports[0].status(at(NOW));
    assert!(json!(status).to_string().len() < 64 << 10);
}

#[test]
fn a_request_is_lowered_if_the_resizer_would_accept_it_and_else_gets_a_warning() {
    fn failing(world: &mut World) {
        set_resize_status(&mut world.claims[0], "ControllerResizeInProgress");
        world.claims[0].conditions = decode(json!([{"type": "ControllerResizeError"}]));
    }
    let rows: [(&str, Edit, Result<&str, &str>); 6] = [
        ("20Gi", failing, Ok("request 20Gi")),
        ("20Gi", |_| {}, Ok("request 20Gi")),
        ("10Gi", failing, Err("more than the capacity of 10Gi")),
        (
            "20Gi",
            |w| set_resize_status(&mut w.claims[0], "ControllerResizeInProgress"),
            Err("90Gi rather than 20Gi, since the driver has begun"),
        ),
        (
            "20Gi",
            |w| w.claims[0].conditions = decode(json!([{"type": "Resizing"}])),
            Err("the driver has begun"),
        ),
        (
            "20Gi",
            |w| {
                failing(w);
                w.claims[0].meta.annotations = Labels::default();
            },
            Err("only a request of its own"),
        ),
    ];
    for (row, (wanted, edit, expected)) in rows.into_iter().enumerate() {
        let world = World::growing_to(wanted).after(|w| requested(&mut w.claims[0], "90Gi", 1));
        let world = world.after(edit);
        assert_eq!(first(&world).0.as_deref(), expected.ok(), "row {row}");
        let warning = world.message_of("RequestNotLowered");
        assert_eq!(warning.is_some(), expected.is_err(), "row {row}");
        if let (Some(warning), Err(words)) = (warning, expected) {
            assert!(warning.contains(words), "row {row}: {warning}");
        }
    }
}

#[test]
fn modify_volume_status_determines_the_state() {
    for (current, status, target, state) in [
        ("gp2", "Pending", "", Blocked),
        ("gp2", "Pending", "io2", Blocked),
        ("gp2", "Infeasible", "io2", Requested),
        ("gp2", "InProgress", "io2", Modifying),
        ("gp3", "InProgress", "io2", Modifying),
        ("gp3", "InProgress", "gp3", Modifying),
        ("gp3", "Infeasible", "io2", InSync),
        ("gp3", "Pending", "", InSync),
    ] {
        let mut world = World::new(json!({"claims": [{"volumeAttributesClassName": "gp3"}]}));
        let claim = &mut world.claims[0];
        claim.attributes_class = Some("gp3".into());
        claim.current_attributes_class = Some(current.into());
        claim.modification =
            decode(json!({"targetVolumeAttributesClassName": target, "status": status}));
        assert_eq!(
            first(&world),
            (None, Some(state)),
            "{current} {status} {target}"
        );
    }
}

#[test]
fn a_label_may_be_changed_only_as_it_came_from_the_template() {
    for (key, on_claim, reason) in [
        ("tier", "db", "UpdatePending"),
        ("tier", "edited", "MetadataConflict"),
        ("app", "db", "MetadataConflict"),
    ] {
        let mut world = World::new(json!({"claims": [{"labels": {key: "gold"}}]}));
        put(&mut world.template_metadata.labels, key, Some("db"));
        put(&mut world.claims[0].meta.labels, key, Some(on_claim));
        assert_eq!(world.reason(), reason, "{key} {on_claim}");
    }
}

#[test]
fn an_unlabelled_claim_grows_unless_only_another_workload_mounts_it() {
    let rows: [(Edit, Option<&str>); 3] = [
        (|_| {}, Some("request 20Gi")),
        (|w| w.pods.clear(), Some("request 20Gi")),
        (|w| w.pods[0].meta.labels = Labels::default(), None),
    ];
    for (row, (edit, step)) in rows.into_iter().enumerate() {
        let mut world = World::growing_to("20Gi").after(edit);
        world.claims[0].meta.labels = Labels::default();
        assert_eq!(first(&world).0.as_deref(), step, "row {row}");
    }
}

#[test]
fn a_size_that_lacks_its_unit_gets_a_warning() {
    for (wanted, warns) in [
        ("20", true),
        ("500m", true),
        ("500M", false),
        ("1Mi", false),
    ] {
        let warning = World::growing_to(wanted).message_of("SizeImplausible");
        assert_eq!(warning.is_some(), warns, "{wanted}");
    }
}

#[test]
fn growth_beyond_max_growth_is_blocked() {
    for (factor, wanted, reason) in [
        ("unset", "400Gi", "UpdatePending"),
        ("4", "40Gi", "UpdatePending"),
        ("4x", "41Gi", "GrowthTooLarge"),
        ("1.5", "15Gi", "UpdatePending"),
        ("1.5", "15361Mi", "GrowthTooLarge"),
        ("1", "11Gi", "FlagRefused"),
        ("0", "11Gi", "FlagRefused"),
        ("50%", "11Gi", "FlagRefused"),
        ("10Gi", "11Gi", "FlagRefused"),
        ("x", "11Gi", "FlagRefused"),
    ] {
        let mut world = World::growing_to(wanted);
        world.flags = [("volumes.max-growth", factor)].into();
        assert_eq!(world.reason(), reason, "{factor} {wanted}");
        assert_eq!(world.steps().is_empty(), reason != "UpdatePending");
    }
}

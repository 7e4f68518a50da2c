use kube::core::admission::AdmissionReview;

use super::*;

fn set(size: &str) -> Value {
    json!({
        "kind": "StatefulSet",
        "metadata": {"name": "db"},
        "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}]},
    })
}

/// Policies for `db`, the oldest first, each with its `templateUpdate` and size.
fn input_with(policies: &[(&str, &str)]) -> AdmissionInput {
    let policy = |(index, (update, size))| {
        let spec =
            json!({"statefulSetName": "db", "templateUpdate": update, "claims": [{"size": size}]});
        let policy = json!({"metadata": {"name": format!("p{index}")}, "spec": spec});
        Arc::new(serde_json::from_value(policy).unwrap())
    };
    AdmissionInput {
        policies: policies.iter().copied().enumerate().map(policy).collect(),
        journal: None,
        claims: Some(Vec::new()),
        resize: true,
    }
}

/// The response to a review as the API server sends it.
fn response(old: &Value, new: &Value, input: &AdmissionInput) -> Value {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u",
        "kind": {"group": "apps", "version": "v1", "kind": "StatefulSet"},
        "resource": {"group": "apps", "version": "v1", "resource": "statefulsets"},
        "namespace": "ns",
        "name": "db",
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "userInfo": {"username": "user"},
        "object": new,
        "oldObject": old,
        "options": {"fieldManager": "tool"},
    }});
    let review = AdmissionReview::<ReviewedObject>::deserialize(review).unwrap();
    let review = json!(respond(&review.try_into().unwrap(), input).into_review());
    assert_eq!(review["apiVersion"], "admission.k8s.io/v1");
    assert_eq!(review["kind"], "AdmissionReview");
    assert_eq!(review["response"]["uid"], "u");
    assert_eq!(review["response"]["allowed"], true);
    review["response"].clone()
}

fn operations(response: &Value) -> Vec<Value> {
    let patch = Option::<Vec<u8>>::deserialize(&response["patch"]).unwrap();
    patch.map_or_else(Vec::new, |patch| serde_json::from_slice(&patch).unwrap())
}

/// The values that the response puts into the object, and its warnings.
fn review(old: &Value, new: &Value, input: &AdmissionInput) -> (Value, String) {
    let response = response(old, new, input);
    let values = operations(&response).into_iter();
    let values = values.map(|operation| operation["value"].clone());
    (values.collect(), response["warnings"].to_string())
}

#[test]
fn the_patch_applies_to_the_object() {
    let mut object = set("20Gi");
    let response = response(&set("10Gi"), &object, &input_with(&[("Recreate", "1Gi")]));
    assert_eq!(response["patchType"], "JSONPatch");
    let patch = Patch::deserialize(json!(operations(&response))).unwrap();
    json_patch::patch(&mut object, &patch).unwrap();

    let mut expected = set("10Gi");
    expected["metadata"]["annotations"] =
        json!({ManifestSizes::ANNOTATION: r#"{"format":1,"sizes":{"data":"20Gi"}}"#});
    assert_eq!(object, expected);
}

#[test]
fn an_oversized_patch_is_dropped() {
    let sizes = json!({"format": 1, "sizes": {"a".repeat(MAX_PATCH_BYTES): "1Gi"}});
    let mut new = set("20Gi");
    new["metadata"]["annotations"] = json!({ManifestSizes::ANNOTATION: sizes.to_string()});
    let (values, _) = review(&set("10Gi"), &new, &input_with(&[("Recreate", "1Gi")]));
    assert_eq!(values, json!([]));
}

#[test]
fn a_larger_size_is_recorded_and_a_smaller_one_gets_a_warning() {
    let input = input_with(&[("Recreate", "1Gi")]);
    let (values, _) = review(&set("10Gi"), &set("20Gi"), &input);
    assert_eq!(
        values,
        json!(["10Gi", {}, r#"{"format":1,"sizes":{"data":"20Gi"}}"#])
    );

    let (values, warnings) = review(&set("10Gi"), &set("5Gi"), &input);
    assert_eq!(values, json!(["10Gi"]));
    assert!(warnings.contains("stays at 10Gi"), "{warnings}");
    assert_eq!(review(&set("10Gi"), &set("10240Mi"), &input).0, json!([]));
}

#[test]
fn a_request_that_cannot_be_handled_is_allowed_unchanged() {
    for policies in [&[][..], &[("Never", "30Gi")]] {
        assert_eq!(
            review(&set("10Gi"), &set("20Gi"), &input_with(policies)).0,
            json!([])
        );
    }
    let with = |metadata| {
        let mut set = set("20Gi");
        set["metadata"] = metadata;
        set
    };
    for new in [
        with(json!({"ownerReferences": [{"controller": true}]})),
        with(json!({"annotations": {ManifestSizes::ANNOTATION: r#"{"format": 2}"#}})),
        set("20GB"),
        set("0"),
        json!("no StatefulSet"),
    ] {
        let (values, _) = review(&set("10Gi"), &new, &input_with(&[("Recreate", "30Gi")]));
        assert_eq!(values, json!([]), "{new}");
    }
}

#[test]
fn a_new_stateful_set_follows_the_oldest_policy() {
    for (policies, expected) in [
        (&[("Recreate", "20Gi")][..], json!(["20Gi"])),
        (&[("Recreate", "5Gi")], json!([])),
        (
            &[("Recreate", "20Gi"), ("Recreate", "30Gi")],
            json!(["20Gi"]),
        ),
        (&[("Never", "20Gi"), ("Recreate", "30Gi")], json!([])),
    ] {
        let (values, _) = review(&Value::Null, &set("10Gi"), &input_with(policies));
        assert_eq!(values, expected, "{policies:?}");
    }
}

#[test]
fn a_noted_size_is_withdrawn_by_a_rollback_unless_a_claim_has_asked_for_it() {
    let claim = |name, size| {
        let claim = json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}});
        Some(vec![Arc::new(Claim::deserialize(claim).unwrap())])
    };
    for (size, (manager, operation), claims, withdrawn) in [
        ("10Gi", ("tool", "Apply"), claim("data-db-0", "10Gi"), true),
        ("10Gi", ("tool", "Apply"), claim("wal-db-0", "400Gi"), true),
        ("5Gi", ("other", "Apply"), claim("data-db-0", "10Gi"), true),
        (
            "10Gi",
            ("other", "Apply"),
            claim("data-db-0", "10Gi"),
            false,
        ),
        (
            "10Gi",
            ("tool", "Update"),
            claim("data-db-0", "10Gi"),
            false,
        ),
        (
            "10Gi",
            ("tool", "Apply"),
            claim("data-db-0", "400Gi"),
            false,
        ),
        ("10Gi", ("tool", "Apply"), None, false),
    ] {
        let mut new = set(size);
        new["metadata"]["annotations"] =
            json!({ManifestSizes::ANNOTATION: r#"{"format":1,"sizes":{"data":"400Gi"}}"#});
        let fields = json!({"f:spec": {"f:volumeClaimTemplates": {}}});
        new["metadata"]["managedFields"] =
            json!([{"manager": manager, "operation": operation, "fieldsV1": fields}]);
        let input = AdmissionInput {
            claims,
            ..input_with(&[("Recreate", "1Gi")])
        };
        let (_, warnings) = review(&set("10Gi"), &new, &input);
        let said = warnings.contains("no longer grows to 400Gi");
        assert_eq!(said, withdrawn, "{size} {manager} {operation}");
    }
}

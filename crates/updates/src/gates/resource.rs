//! Turns an object's JSON into a gate's measurement.

use holdkeeper_api::truncate;
use holdkeeper_api::updates::ResourceGate;
use serde_json::Value;

use super::measurement::{Measurement, Outcome};

const MAX_VALUE_BYTES: usize = 64;

pub(super) fn measure(gate: &ResourceGate, object: &Value) -> Measurement {
    let outcome = match (&gate.condition, &gate.field) {
        (Some(condition), _) => of_condition(object, condition.trim()),
        (None, Some(path)) => of_field(gate, object, path.trim()),
        (None, None) => Outcome::Broken("it has neither a condition nor a field".to_owned()),
    };
    let Some(path) = gate
        .time_field
        .as_ref()
        .filter(|_| outcome == Outcome::Open)
    else {
        return outcome.into();
    };
    match scalar_at(object, path).and_then(|text| text.parse().ok()) {
        None => Outcome::Unknown(format!("{} has no time in RFC 3339", path.trim())).into(),
        taken_at => Measurement { outcome, taken_at },
    }
}

fn of_condition(object: &Value, kind: &str) -> Outcome {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let is_wanted =
        |it: &&Value| (it["type"].as_str()).is_some_and(|it| it.eq_ignore_ascii_case(kind));
    let Some(condition) = conditions.find(is_wanted) else {
        return Outcome::Unknown(format!("there is no condition {kind}"));
    };
    let generation = object["metadata"]["generation"].as_i64();
    let observed = [condition, &object["status"]].map(|it| it["observedGeneration"].as_i64());
    if (observed.into_iter().flatten().next()).is_some_and(|it| Some(it) < generation) {
        return Outcome::Unknown(format!(
            "the condition {kind} is about an earlier generation"
        ));
    }
    match condition["status"].as_str() {
        Some("True") => Outcome::Open,
        Some("False") => Outcome::Closed(format!("the condition {kind} is False")),
        _ => Outcome::Unknown(format!("the condition {kind} is Unknown")),
    }
}

fn of_field(gate: &ResourceGate, object: &Value, path: &str) -> Outcome {
    let Some(value) = scalar_at(object, path) else {
        return Outcome::Unknown(format!("{path} is missing, or is not a single value"));
    };
    let mut wanted = gate.values.iter();
    if wanted.any(|wanted| wanted.trim().eq_ignore_ascii_case(&value)) {
        return Outcome::Open;
    }
    Outcome::Closed(format!("{path} is {:?}", truncate(value, MAX_VALUE_BYTES)))
}

/// The string, number or boolean at a path such as `status.members[0].state`. As in kubectl's
/// JSONPath, the path may have braces and a leading dot, and `\.` is a dot within a key.
fn scalar_at(object: &Value, path: &str) -> Option<String> {
    let path = path
        .trim()
        .trim_start_matches(['{', '$'])
        .trim_end_matches('}');
    let escaped = path.replace('~', "~0").replace('/', "~1");
    let pieces: Vec<_> = (escaped.split(r"\."))
        .map(|piece| piece.replace(['.', '['], "/").replace(']', ""))
        .collect();
    let pointer = format!("/{}", pieces.join(".").trim_start_matches('/'));
    match object.pointer(&pointer)? {
        Value::String(text) => Some(text.trim().to_owned()),
        value @ (Value::Bool(_) | Value::Number(_)) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state(mut gate: Value, object: &Value) -> &'static str {
        for key in ["apiVersion", "kind", "name"] {
            gate[key] = "x".into();
        }
        match measure(&serde_json::from_value(gate).unwrap(), object).outcome {
            Outcome::Open => "open",
            Outcome::Closed(why) if why.len() < 100 => "closed",
            Outcome::Unknown(_) => "unknown",
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_field_is_found_as_people_type_its_path() {
        let object = json!({"status": {
            "ceph": {"health": "HEALTH_OK", "lastChecked": "2026-01-05T12:00:00Z", "long": "x".repeat(999)},
            "a.b/c": [{"up": true}],
        }});
        for (field, value, time, expected) in [
            ("status.ceph.health", "HEALTH_OK", None, "open"),
            (" {.status.ceph.health} ", " health_ok", None, "open"),
            (r"status.a\.b/c[0].up", "true", None, "open"),
            ("status.ceph.health", "HEALTH_WARN", None, "closed"),
            ("status.ceph.long", "x", None, "closed"),
            ("status.ceph", "", None, "unknown"),
            ("status.health", "", None, "unknown"),
            (
                "status.ceph.health",
                "HEALTH_OK",
                Some("status.ceph.lastChecked"),
                "open",
            ),
            (
                "status.ceph.health",
                "HEALTH_OK",
                Some("status.ceph.health"),
                "unknown",
            ),
        ] {
            let gate = json!({"field": field, "values": [value], "timeField": time});
            assert_eq!(state(gate, &object), expected, "{field}, {value}");
        }
    }

    #[test]
    fn a_condition_must_be_true_of_the_present_generation() {
        for (status, own, whole, expected) in [
            ("True", None, None, "open"),
            ("True", Some(2), Some(1), "open"),
            ("True", Some(1), Some(2), "unknown"),
            ("True", None, Some(1), "unknown"),
            ("False", None, None, "closed"),
            ("Unknown", None, None, "unknown"),
        ] {
            let condition = json!({"type": "Ready", "status": status, "observedGeneration": own});
            let object = json!({
                "metadata": {"generation": 2},
                "status": {"conditions": [condition], "observedGeneration": whole},
            });
            assert_eq!(state(json!({"condition": "ready"}), &object), expected);
            assert_eq!(state(json!({"condition": "Healthy"}), &object), "unknown");
        }
    }
}

//! The schedule that a policy asks for, and the writes that bring it about.

use holdkeeper_api::backups::{BackupPolicy, BackupScheduleSpec, Output, keys};
use holdkeeper_api::k8s::{Claim, ClaimPhase};
use holdkeeper_api::{Text, View, Wait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::schedule::{StoredSchedule, canonical};
use crate::coverage::is_scratch;
use crate::reasons;

pub struct Template {
    /// The fields that the policy itself reads.
    pub parsed: BackupScheduleSpec,
    /// Every field. The API server has given it the defaults that it gives a schedule.
    spec: Value,
    canonical: Box<str>,
    label: Text,
    owner: Value,
}

impl Template {
    pub fn of(policy: &BackupPolicy) -> Result<Self, Wait> {
        let mut spec = json!({});
        // This leaves out the nulls, which no merge patch could put back.
        json_patch::merge(&mut spec, &policy.spec.template.clone().into());
        if spec["historyID"].is_null() {
            // From the name and not the UID, so that a re-created policy finds its backups.
            spec["historyID"] = json!(keys::label_value(&format!("policy-{}", policy.name())));
        }
        let parsed = BackupScheduleSpec::deserialize(&spec).map_err(|error| {
            reasons::INVALID_SPEC.wait(policy.object_ref(), format!("template: {error}"))
        })?;
        let kind = BackupPolicy::KIND;
        Ok(Self {
            parsed,
            canonical: canonical(spec.clone()),
            spec,
            label: keys::label_value(policy.name()),
            owner: json!({
                "apiVersion": kind.api_version(kind.preferred_version()),
                "kind": kind.name,
                "name": policy.name(),
                "uid": policy.meta.uid,
                "controller": true,
            }),
        })
    }

    /// Whether a run would back up `claim`.
    pub fn selects(&self, claim: &Claim) -> bool {
        let selection = self.parsed.output().and_then(Output::claims);
        claim.phase == ClaimPhase::Bound
            && !claim.meta.is_terminating()
            && selection.is_some_and(|selection| selection.selects(claim))
            && !is_scratch(claim)
    }

    pub fn manifest(&self) -> Value {
        let metadata =
            json!({"labels": {keys::POLICY: self.label}, "ownerReferences": [self.owner]});
        json!({"metadata": metadata, "spec": self.spec})
    }

    /// The merge patch that makes `schedule` follow the template, unless it does.
    pub fn patch(&self, schedule: &StoredSchedule) -> Option<Value> {
        let is_labelled = schedule.meta().labels.get(keys::POLICY) == Some(&self.label);
        if is_labelled && schedule.spec == self.canonical {
            return None;
        }
        let stored = serde_json::from_str(&schedule.spec).unwrap_or_default();
        let mut spec = replacement(&stored, &self.spec);
        spec["velero"] = Value::Null;
        Some(json!({"metadata": {"labels": {keys::POLICY: self.label}}, "spec": spec}))
    }
}

/// The merge patch that turns `old` into `new`, and so also removes what `new` lacks.
fn replacement(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(fields)) = (old, new) else {
        return new.clone();
    };
    let removed = old_fields.keys().filter(|name| !fields.contains_key(*name));
    let kept = fields.iter();
    kept.map(|(name, value)| (name.clone(), replacement(&old[name], value)))
        .chain(removed.map(|name| (name.clone(), Value::Null)))
        .collect()
}

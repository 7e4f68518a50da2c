//! Stops and starts the StatefulSet, and leaves its fields with the managers that had them.

use holdkeeper_api::interlock::Restoring;
use holdkeeper_api::k8s::StatefulSet;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{View, Wait};
use serde_json::{Map, Value, json};

use super::claims;
use super::planner::Planner;
use crate::restore::journal::{Journal, Scale};
use crate::restore::live::LiveSet;
use crate::restore::reasons;
use crate::restore::step::{Action, SCALER, Step};

const REPLICAS: &str = "f:replicas";
const RETENTION: &str = "f:persistentVolumeClaimRetentionPolicy";

/// What to put back, if Holdkeeper has to stop the set. An operator's set is never scaled.
pub fn record(set: &LiveSet) -> Option<Scale> {
    let meta = &set.view.meta;
    let managers = set.managers.iter();
    (set.replicas() > 0 && meta.controller().is_none()).then(|| Scale {
        uid: meta.uid.clone(),
        generation: meta.lifecycle.generation,
        replicas: set.replicas(),
        deletes_scaled_claims: set.deletes_scaled_claims,
        managers: managers
            .filter_map(|it| only(it, &[REPLICAS, RETENTION]))
            .collect(),
    })
}

/// One patch, since scaling to zero under `whenScaled: Delete` deletes every claim.
pub fn stop(set: &LiveSet) -> Step {
    let mut spec = json!({"replicas": 0});
    if set.deletes_scaled_claims {
        spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Retain"});
    }
    Step::new(
        set.view.target(),
        Action::Scale(json!({"spec": spec})),
        "scale it to zero",
    )
    .starting()
}

/// Why a set that should be at zero replicas is not.
pub fn still_running(set: &LiveSet) -> Wait {
    let subject = set.view.object_ref();
    if let Some(owner) = set.view.meta.controller() {
        let message = format!(
            "the {} {} owns it, so Holdkeeper does not scale it",
            owner.kind, owner.name
        );
        return reasons::STATEFUL_SET_OWNED.wait(subject, message);
    }
    let owners = set
        .managers
        .iter()
        .filter(|it| only(it, &[REPLICAS]).is_some());
    let names: Vec<_> = owners.filter_map(|it| it["manager"].as_str()).collect();
    let who = if names.is_empty() {
        "something".to_owned()
    } else {
        names.join(" and ")
    };
    let message = format!("{who} scaled it to {} during the restore", set.replicas());
    reasons::SCALED_UP.wait(subject, message)
}

/// The set and its record, if the patch that stops it may have been made.
fn stopped<'a>(planner: &Planner<'a>, journal: &'a Journal) -> Option<(&'a LiveSet, &'a Scale)> {
    let (set, scale) = (planner.observed.live_set.as_ref()?, journal.scale.as_ref()?);
    let meta = &set.view.meta;
    let is_stopped = if meta.uid == scale.uid {
        meta.lifecycle.generation > scale.generation
    } else {
        // Someone has re-created it from its stopped manifest.
        meta.annotations.contains(Restoring::ANNOTATION)
    };
    (is_stopped && !meta.is_terminating()).then_some((set, scale))
}

/// Whether Holdkeeper has yet to scale the set back.
pub fn is_down(planner: &Planner, journal: &Journal) -> bool {
    stopped(planner, journal).is_some_and(|(set, _)| set.replicas() == 0)
}

/// Takes the next step that puts the set back.
pub fn start(planner: &mut Planner, journal: &Journal) -> Result<(), Wait> {
    scale_back(planner, journal)?;
    if let Some(set) = planner
        .observed
        .live_set
        .as_ref()
        .filter(|_| planner.is_idle())
    {
        planner.plan.steps.extend(claims::unmark(&set.view));
    }
    Ok(())
}

/// Replicas that someone else has set stay.
fn scale_back(planner: &mut Planner, journal: &Journal) -> Result<(), Wait> {
    let observed = planner.observed;
    let Some((set, scale)) = stopped(planner, journal) else {
        return Ok(());
    };
    let mut spec = Map::new();
    let mut ordinals = set.view.ordinals.clone();
    if ordinals.is_empty() {
        spec.insert("replicas".into(), json!(scale.replicas));
        let replicas = u32::try_from(scale.replicas).unwrap_or(u32::MAX);
        ordinals.end = ordinals.start.saturating_add(replicas);
    }
    if scale.deletes_scaled_claims && !set.deletes_scaled_claims {
        // Under that policy, a pod that is still leaving would take its claim with it.
        let mut pods = journal
            .claims
            .iter()
            .flat_map(|it| observed.users_of(&it.name));
        let is_surplus = |name| {
            set.view
                .ordinal_of(name)
                .is_some_and(|it| !ordinals.contains(&it))
        };
        if let Some(pod) = pods.find(|pod| spec.is_empty() && is_surplus(pod.name())) {
            let message = "it must end before whenScaled is put back";
            return Err(reasons::RESTORING.wait(pod.object_ref(), message));
        }
        let retention = json!({"whenScaled": "Delete"});
        spec.insert("persistentVolumeClaimRetentionPolicy".into(), retention);
    }
    if !spec.is_empty() {
        let patch = Action::Scale(json!({"spec": spec}));
        planner.take(Step::new(set.view.target(), patch, "scale it back"));
    } else if let Some(managers) = former_managers(set, scale) {
        let patch = json!({"metadata": {"managedFields": managers}});
        planner.take(Step::patch(&set.view, patch, "restore its field managers"));
    }
    Ok(())
}

/// The set's `managedFields` with ours handed back, or `None` if that is done. While we own a field,
/// a server-side apply that changes it conflicts.
fn former_managers(set: &LiveSet, scale: &Scale) -> Option<Vec<Value>> {
    let mut managers = set.managers.clone();
    let ours = managers.iter().position(|it| it["manager"] == SCALER)?;
    let ours = managers.remove(ours);
    let owned: Vec<_> = [REPLICAS, RETENTION]
        .into_iter()
        .filter(|field| only(&ours, &[field]).is_some())
        .collect();
    let former = scale.managers.iter().filter(|it| it["manager"] != SCALER);
    for former in former.filter_map(|it| only(it, &owned)) {
        let is_same = |entry: &&mut Value| {
            let mut identity = ["manager", "operation", "subresource"].iter();
            identity.all(|key| entry[key] == former[key])
        };
        match managers.iter_mut().find(is_same) {
            Some(entry) => json_patch::merge(entry, &json!({"fieldsV1": former["fieldsV1"]})),
            None => managers.push(former),
        }
    }
    // An empty list would mean "leave them as they are".
    if managers.is_empty() {
        managers.push(json!({}));
    }
    Some(managers)
}

/// A `managedFields` entry with only these fields of the spec, or `None` if it has none of them.
fn only(entry: &Value, fields: &[&str]) -> Option<Value> {
    let mut spec = entry["fieldsV1"]["f:spec"].as_object()?.clone();
    spec.retain(|field, _| fields.contains(&field.as_str()));
    let mut entry = entry.clone();
    entry["fieldsV1"] = json!({"f:spec": spec});
    (!spec.is_empty()).then_some(entry)
}

/// Whether the pod has a name that the StatefulSet would give.
pub fn is_member(set: &str, pod: &str) -> bool {
    StatefulSet::split_ordinal(pod).is_some_and(|(stem, _)| stem == set)
}

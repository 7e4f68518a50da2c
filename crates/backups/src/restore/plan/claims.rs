//! The steps that mark, delete and create the claims of a swap.

use holdkeeper_api::interlock::{Intent, Restoring, Stage};
use holdkeeper_api::k8s::{Claim, Pod, StatefulSet};
use holdkeeper_api::volumes::{Request, VersionedAnnotation};
use holdkeeper_api::{Labels, Owner, TimeSpan, View, whole_second};
use serde_json::json;

use super::planner::Planner;
use crate::restore::journal::{ClaimMetadata, ClaimSwap, VolumeRecord};
use crate::restore::live::LiveVolume;
use crate::restore::new_claims::CREATED_BY;
use crate::restore::step::{Check, Step};

const MARK_LIFETIME: TimeSpan = TimeSpan::from_secs(3600);
/// A mark is renewed when it has less than this left.
const MARK_MARGIN: TimeSpan = TimeSpan::from_secs(1800);

/// Kubernetes' annotations about a claim's binding and provisioning. A claim that is created with
/// `bind-completed` becomes Lost for good.
const BINDING_PREFIXES: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
];

/// What the successor of `claim` takes over.
pub fn metadata_of(claim: &Claim) -> ClaimMetadata {
    let ours = [
        Restoring::ANNOTATION,
        Intent::ANNOTATION,
        Request::ANNOTATION,
        CREATED_BY,
    ];
    let mut annotations = claim.meta.annotations.clone();
    annotations.retain(|key| {
        // The view keeps some fields of the spec under keys that start with a slash.
        !key.starts_with('/')
            && !ours.contains(&key)
            && !BINDING_PREFIXES.iter().any(|it| key.starts_with(it))
    });
    // A pod owns a claim only so that the claim is deleted with it, under `whenScaled: Delete`.
    let owners = claim
        .meta
        .lifecycle
        .owners
        .iter()
        .filter(|it| !it.is(&Pod::KIND));
    let owners = owners.map(|Owner { api_version, kind, name, uid, controller }| {
        json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": controller})
    });
    ClaimMetadata {
        labels: claim.meta.labels.clone(),
        annotations,
        owner_references: owners.collect(),
    }
}

/// Creates the claim of `swap`, bound to `volume`.
pub fn create(
    planner: &Planner,
    swap: &ClaimSwap,
    record: &VolumeRecord,
    volume: &LiveVolume,
) -> Step {
    let mut metadata = swap.metadata.clone();
    // The garbage collector would delete a claim whose StatefulSet has been replaced.
    let set = planner
        .observed
        .live_set
        .as_ref()
        .map(|set| &set.view.meta.uid);
    let owners = &mut metadata.owner_references;
    owners.retain(|it| it["kind"] != StatefulSet::KIND.name || it["uid"] == json!(set));
    let spec = &volume.spec;
    let mut manifest = json!({
        "metadata": metadata,
        "spec": {
            "volumeName": record.name,
            "storageClassName": spec.storage_class_name,
            "volumeAttributesClassName": spec.volume_attributes_class_name,
            "volumeMode": spec.volume_mode,
            "accessModes": spec.access_modes,
            "resources": {"requests": {"storage": record.request}},
        },
    });
    manifest["metadata"]["annotations"][Restoring::ANNOTATION] =
        json!(new_mark(planner, Stage::Starting));
    let summary = format!("create it on the volume {}", record.name);
    Step::create(Claim::KIND, planner.key_of(&swap.name), manifest, summary)
}

pub fn delete(claim: &Claim) -> Step {
    Step::delete(claim, "delete it, and keep its volume")
}

/// Makes runs, expansions, re-creations and drains wait, unless they do already.
pub fn mark(planner: &Planner, object: &impl View, stage: Stage) -> Option<Step> {
    let current = Restoring::of(object, MARK_MARGIN.after(planner.now));
    let is_marked = current
        .is_some_and(|mark| mark.restore == planner.observed.key.name && mark.stage == stage);
    let patch =
        json!({"metadata": {"annotations": {Restoring::ANNOTATION: new_mark(planner, stage)}}});
    (!is_marked).then(|| Step::patch(object, patch, "mark it as being restored"))
}

pub fn unmark(object: &impl View) -> Option<Step> {
    let patch = json!({"metadata": {"annotations": {Restoring::ANNOTATION: null}}});
    let is_marked = object.meta().annotations.contains(Restoring::ANNOTATION);
    is_marked.then(|| Step::patch(object, patch, "remove the restore's mark"))
}

/// For a restore without a journal. A former leader's mark can arrive after a rollback, and would
/// hold up runs and expansions until it expires.
pub fn remove_stray_marks(planner: &mut Planner) {
    let (observed, now) = (planner.observed, planner.now);
    let Some(restore) = observed
        .restore
        .as_deref()
        .filter(|_| observed.unreadable.is_none())
    else {
        return;
    };
    let is_ours = |mark: Option<Restoring>| mark.is_some_and(|it| it.restore == restore.name());
    let claims = observed.claims.values().map(AsRef::<Claim>::as_ref);
    let claims = claims.filter(|it| is_ours(Restoring::of(*it, now)));
    let set = observed.cached_set.as_deref();
    let set = set.filter(|it| is_ours(Restoring::of(*it, now)));
    let steps = claims.filter_map(unmark).chain(set.and_then(unmark));
    // The journal is looked for only if the cached restore has its finalizer. These steps come first,
    // since a later one may change the restore.
    let steps = steps.map(|step| step.only_if([Check::Unchanged(restore.target())]));
    planner.plan.steps.splice(..0, steps);
}

/// Adds those of `labels` whose keys the claim lacks.
pub fn add_labels(claim: &Claim, labels: &Labels) -> Option<Step> {
    let mut missing = labels.clone();
    missing.retain(|key| !claim.meta.labels.contains(key));
    let patch = json!({"metadata": {"labels": missing}});
    (!missing.is_empty()).then(|| Step::patch(claim, patch, "give it the workload's labels"))
}

fn new_mark(planner: &Planner, stage: Stage) -> String {
    let until = MARK_LIFETIME.after(whole_second(planner.now));
    Restoring::new(planner.observed.key.name.clone(), stage, until).encode()
}

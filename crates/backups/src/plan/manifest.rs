//! The objects that are created, and the patches to snapshots.

use std::collections::BTreeMap;

use holdkeeper_api::backups::{Backup, BackupKind, Output, Part, Run, keys, velero};
use holdkeeper_api::{Key, Labels, View};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::names;
use crate::claim_spec::ClaimSpec;
use crate::consistency::Consistency;
use crate::new_backup::NewBackup;
use crate::observe::ObservedSchedule;
use crate::step::SnapshotPatch;

/// A hundred years. Velero reads a TTL of zero as thirty days, and has no "never".
pub const ENDLESS_TTL: &str = "876000h0m0s";

/// Prefixes of the labels and annotations by which deployment tools track their objects. Such a
/// tool would prune a Backup that inherited one.
const TRACKING_KEYS: &[&str] = &[
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "config.k8s.io/",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "objectset.rio.cattle.io/",
];

#[derive(Default)]
struct NewMetadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl NewMetadata {
    fn label(&mut self, key: &str, value: &str) {
        self.labels.insert(key.to_owned(), value.to_owned());
    }

    fn annotate(&mut self, key: &str, value: &(impl ToString + ?Sized)) {
        self.annotations.insert(key.to_owned(), value.to_string());
    }

    /// Takes the labels in a Velero template, or `fallback` if it has none, as Velero does.
    fn label_for_velero(
        &mut self,
        schedule: &str,
        template: &Map<String, Value>,
        fallback: &Labels,
    ) {
        match template
            .get("metadata")
            .and_then(|metadata| metadata.get("labels")?.as_object())
        {
            Some(labels) => {
                let texts = labels
                    .iter()
                    .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
                self.labels.extend(texts);
            }
            None => self.labels.extend(without_tracking_keys(fallback)),
        }
        // These labels decide ownership, so a template must not set them.
        self.labels.remove(keys::SCHEDULE_UID);
        self.labels.remove(keys::HISTORY_ID);
        self.label(keys::VELERO_SCHEDULE, &keys::label_value(schedule));
    }

    fn with_spec(&self, spec: &Value) -> Value {
        json!({"metadata": {"labels": self.labels, "annotations": self.annotations}, "spec": spec})
    }
}

/// One part of a BackupSchedule's run.
pub fn part(observed: &ObservedSchedule, output: Output<'_>, run: &Run, part: &Part) -> NewBackup {
    let schedule = &*observed.schedule;
    let mut metadata = NewMetadata::default();
    let mut spec = json!({});
    match output {
        Output::Snapshots(snapshots) => {
            if let Some(claim) = part.claims.first() {
                metadata.label(keys::CLAIM, &keys::label_value(&claim.name));
                metadata.annotate(keys::CLAIM_UID, &claim.uid);
                if let Some(claim) = observed.claim(&claim.name) {
                    metadata.annotate(keys::CLAIM_SPEC, &ClaimSpec::of(claim).record());
                }
                spec["source"] = json!({"persistentVolumeClaimName": claim.name});
            }
            if let Some(class) = &snapshots.volume_snapshot_class_name {
                spec["volumeSnapshotClassName"] = json!(class);
            }
        }
        Output::Group(group) => {
            spec["source"] =
                json!({"selector": group.claims.claim_selector.clone().unwrap_or_default()});
            if let Some(class) = &group.volume_group_snapshot_class_name {
                spec["volumeGroupSnapshotClassName"] = json!(class);
            }
        }
        Output::Velero(velero) => {
            metadata.label_for_velero(schedule.name(), &velero.template, &Labels::default());
            spec = velero.template.clone().into();
            if schedule.spec.retention.is_some() {
                spec["ttl"] = ENDLESS_TTL.into();
            }
        }
    }
    for (label, value) in schedule.backup_labels() {
        metadata.label(label, &value);
    }
    metadata.annotate(keys::SLOT, &run.slot);
    if output.kind() != BackupKind::VeleroBackup {
        metadata.annotate(keys::DEADLINE, &schedule.deadline_of(run));
        metadata.annotate(keys::RUN_SIZE, &run_size(run, part));
        // A hold replaces this with `Pending`.
        if observed.raw.spec.active_hooks().is_some() {
            metadata.annotate(keys::CONSISTENCY, Consistency::Crash.as_str());
        }
    }
    if let Some(token) = &run.request {
        metadata.annotate(keys::REQUEST, token);
        if token.ends_with(keys::HOLD_SUFFIX) {
            metadata.annotate(keys::HOLD, "true");
        }
    }
    NewBackup {
        kind: output.kind(),
        key: schedule.key().sibling(part.name.clone()),
        claims: part.claims.iter().map(|claim| claim.name.clone()).collect(),
        manifest: metadata.with_spec(&spec),
    }
}

/// How many claims a run covers, which stays the same as its parts finish.
fn run_size(run: &Run, part: &Part) -> usize {
    match run.kind {
        BackupKind::VolumeGroupSnapshot => part.claims.len(),
        _ => run.parts.len() + run.succeeded as usize + run.failed as usize,
    }
}

/// The Backup for one slot of a Velero Schedule.
pub fn velero_backup(schedule: &velero::Schedule, slot: Timestamp, missed_slots: u64) -> NewBackup {
    let mut metadata = NewMetadata::default();
    metadata.label_for_velero(
        schedule.name(),
        &schedule.spec.template,
        &schedule.meta.labels,
    );
    metadata.label(keys::SCHEDULE, &keys::label_value(schedule.name()));
    metadata
        .annotations
        .extend(without_tracking_keys(&schedule.meta.annotations));
    metadata.annotate(keys::SLOT, &slot);
    metadata.annotate(keys::VELERO_SCHEDULE_UID, &schedule.meta.uid);
    metadata.annotate(keys::MISSED_SLOTS, &missed_slots);

    let mut spec = schedule.spec.template.clone();
    if let Some(Value::Object(policy)) = spec.get_mut("resourcePolicy") {
        policy.insert("kind".to_owned(), "configmap".into());
    }
    let mut manifest = metadata.with_spec(&spec.into());
    if schedule.spec.use_owner_references_in_backup == Some(true) {
        let kind = velero::Schedule::KIND;
        manifest["metadata"]["ownerReferences"] = json!([{
            "apiVersion": kind.api_version(kind.preferred_version()),
            "kind": kind.name,
            "name": schedule.name(),
            "uid": schedule.meta.uid,
            "controller": true,
        }]);
    }
    NewBackup {
        kind: BackupKind::VeleroBackup,
        claims: Vec::new(),
        key: schedule
            .key()
            .sibling(names::velero_backup(schedule.name(), slot)),
        manifest,
    }
}

/// The DeleteBackupRequest that follows `attempt` earlier ones.
pub fn deletion_request(backup: &Backup, attempt: u32) -> (Key, Value) {
    let mut metadata = NewMetadata::default();
    metadata.label("velero.io/backup-name", &keys::label_value(backup.name()));
    metadata.label("velero.io/backup-uid", &backup.meta.uid.to_string());
    metadata.label(
        keys::SCHEDULE,
        backup.meta.labels.get(keys::SCHEDULE).unwrap_or_default(),
    );
    metadata.annotate(
        keys::SLOT,
        backup.meta.annotations.get(keys::SLOT).unwrap_or_default(),
    );
    metadata.annotate(keys::ATTEMPT, &attempt);
    let name = names::deletion_request(backup, attempt);
    let manifest = metadata.with_spec(&json!({"backupName": backup.name()}));
    (backup.meta.key.sibling(name), manifest)
}

/// The JSON merge patch for `patch`.
pub fn snapshot_patch(snapshot: &Backup, patch: &SnapshotPatch) -> Value {
    let metadata = match patch {
        SnapshotPatch::Flaw(flaw) => json!({"annotations": {keys::FLAW: flaw.reason().name}}),
        SnapshotPatch::ClaimGone(since) => json!({"annotations": {keys::CLAIM_GONE_SINCE: since}}),
        // Omits the ownership labels, since a member is pruned only with its group.
        SnapshotPatch::MemberOf(group, claim_spec) => json!({
            "labels": {
                keys::SCHEDULE: group.meta.labels.get(keys::SCHEDULE),
                keys::CLAIM: snapshot.claim.as_deref().map(keys::label_value),
            },
            "annotations": {
                keys::SLOT: group.slot(),
                keys::CLAIM_SPEC: claim_spec.as_ref().map(ClaimSpec::record),
            },
        }),
    };
    json!({"metadata": metadata})
}

fn without_tracking_keys(map: &Labels) -> impl Iterator<Item = (String, String)> {
    map.iter()
        .filter(|(key, _)| {
            !TRACKING_KEYS
                .iter()
                .any(|tracking| key.starts_with(tracking))
        })
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
}

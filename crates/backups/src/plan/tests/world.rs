//! A simulated cluster with one BackupSchedule, to which plans are applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::velero::DeleteBackupRequest;
use holdkeeper_api::backups::{
    Backup, BackupKind, BackupSchedule, BackupScheduleDetails, Outcome, Progress, keys,
};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Flags, Plan, Text, TimeSpan, View, Wait};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{at, decode};
use crate::hooks::{HoldRecord, Mounts, TaskState};
use crate::new_backup::NewBackup;
use crate::observe::{History, ObservedHolds, ObservedSchedule, RawSchedule, RelatedObjects};
use crate::plan::{schedule, snapshot_patch};
use crate::step::{CreateBatch, Step};

/// When a schedule is created, unless a test says otherwise.
pub const NOON: &str = "2026-04-01T12:00:00Z";

pub struct World {
    pub schedule: BackupSchedule,
    durations: Arc<RawSchedule>,
    pub older_schedules: usize,
    pub claims: Vec<Arc<Claim>>,
    pub unreadable_claim: Option<Wait>,
    pub backups: Vec<Arc<Backup>>,
    pub in_use: BTreeSet<Text>,
    pub requests: Vec<Arc<DeleteBackupRequest>>,
    pub hold_task: Option<TaskState>,
    pub flags: Flags,
    pub now: Timestamp,
    /// The progress that a backup has as soon as it is created.
    pub new_backups: Progress,
    /// Every backup that was created, and when.
    pub created: Vec<(Timestamp, NewBackup)>,
    /// The process dies once it has made this many more writes.
    pub writes_left: usize,
    /// The sizes of all statuses that reports have written.
    pub status_bytes: usize,
    wake: Option<Timestamp>,
}

impl World {
    /// An hourly schedule that snapshots the claim `a`, unless `spec` says otherwise.
    pub fn new(spec: Value) -> Self {
        Self::created_at(NOON, spec)
    }

    pub fn created_at(time: &str, mut spec: Value) -> Self {
        let fields = spec.as_object_mut().unwrap();
        fields.entry("schedule").or_insert("@hourly".into());
        if !fields.contains_key("velero") && !fields.contains_key("groupSnapshot") {
            fields
                .entry("snapshots")
                .or_insert(json!({"allClaims": true}));
        }
        let metadata = json!({"namespace": "velero", "name": "db", "uid": "ours", "generation": 1, "creationTimestamp": time});
        Self {
            schedule: decode(json!({"metadata": metadata, "spec": spec})),
            durations: decode(json!({"spec": spec})),
            older_schedules: 0,
            claims: vec![claim("a", "Bound")],
            unreadable_claim: None,
            backups: Vec::new(),
            in_use: BTreeSet::new(),
            requests: Vec::new(),
            hold_task: None,
            flags: Flags::default(),
            now: at(time),
            new_backups: Progress::Good,
            created: Vec::new(),
            writes_left: usize::MAX,
            status_bytes: 0,
            wake: None,
        }
    }

    pub fn with_claims(mut self, count: usize) -> Self {
        self.claims = (0..count)
            .map(|index| claim(&format!("c{index:04}"), "Bound"))
            .collect();
        self
    }

    /// Leaves it to the test to finish new backups.
    pub fn slow(mut self) -> Self {
        self.new_backups = Progress::Running;
        self
    }

    /// Adds a backup from before the test, of the claim `a` if it is a snapshot.
    pub fn seed(&mut self, name: &str, slot: Timestamp, progress: Progress) -> &mut Backup {
        let kind = self.schedule.spec.kind().unwrap();
        let metadata = json!({"labels": {keys::SCHEDULE_UID: "ours"}, "annotations": {keys::SLOT: slot, keys::CLAIM_UID: "uid-a"}});
        let manifest =
            json!({"metadata": metadata, "spec": {"source": {"persistentVolumeClaimName": "a"}}});
        self.backups
            .push(backup(kind, name, &manifest, slot, progress).into());
        self.backup(name)
    }

    pub fn backup(&mut self, name: &str) -> &mut Backup {
        let found = self.backups.iter_mut().find(|backup| backup.name() == name);
        Arc::make_mut(found.unwrap())
    }

    /// The backup that was the `index`th to be created.
    pub fn nth(&mut self, index: usize) -> &mut Backup {
        let name = self.created[index].1.key.name.clone();
        self.backup(&name)
    }

    pub fn finish_all(&mut self, progress: Progress) {
        for backup in self
            .backups
            .iter_mut()
            .filter(|backup| backup.is_unfinished())
        {
            Arc::make_mut(backup).progress = progress;
        }
    }

    pub fn request_run(&mut self, token: &str) {
        self.schedule.meta.annotations = [(keys::RUN_REQUESTED, token)].into_iter().collect();
    }

    pub fn plan(&self) -> Plan<Step> {
        let parts = self.status().runs.iter().flat_map(|run| &run.parts);
        let find = |name: &Text| self.backups.iter().find(|backup| backup.name() == name);
        let observed = ObservedSchedule {
            schedule: Arc::new(self.schedule.clone()),
            raw: self.durations.clone(),
            restores: Vec::new(),
            drill: None,
            contents: Ok(Vec::new()),
            holds: ObservedHolds {
                record: HoldRecord::of(&self.schedule.meta),
                task: self.hold_task.clone(),
                mounts: Ok(Mounts::new()),
            },
            peers: Vec::new(),
            older_schedules: self.older_schedules,
            parts: parts
                .map(|part| (part.name.clone(), Ok(find(&part.name).cloned())))
                .collect(),
            claims: Ok(self.claims.clone()),
            unreadable_claim: self.unreadable_claim.clone(),
            expanding_in_use: BTreeSet::new(),
            multi_claim_pod: None,
            class: Ok(()),
            unsupported: BTreeMap::new(),
            unknown_fields: Vec::new(),
            backups: Ok(self.backups.clone()),
            history: Some(Ok(History {
                backups: self.backups.clone(),
                in_use: self.in_use.clone(),
                requests: self.requests.clone(),
                error_counts: BTreeMap::new(),
                related: RelatedObjects {
                    claims: self
                        .claims
                        .iter()
                        .map(|claim| (claim.name().into(), claim.clone()))
                        .collect(),
                    members: BTreeMap::new(),
                },
            })),
            unowned: 0,
        };
        schedule::plan(&observed, &self.flags, self.now)
    }

    /// Carries out one plan, and says whether it wrote anything.
    pub fn reconcile(&mut self) -> bool {
        let (plan, before) = (self.plan(), self.writes_left);
        self.wake = plan.wake;
        let outdated = matches!(plan.steps.first(), Some(Step::StartRun { .. }));
        for step in plan.steps {
            self.apply(step);
        }
        let status = decode(json!(plan.reports[0].status(self.now)));
        if !outdated && status != self.schedule.status && self.write() {
            self.status_bytes += json!(status).to_string().len();
            self.schedule.status = status;
        }
        self.writes_left != before
    }

    pub fn settle(&mut self) -> &mut Self {
        assert!(
            (0..200).any(|_| !self.reconcile()),
            "the plans never converge"
        );
        self
    }

    /// Advances the clock, and reconciles only at the times that the plans ask for.
    pub fn run_until(&mut self, time: &str) -> &mut Self {
        self.settle();
        while let Some(wake) = self.wake.filter(|wake| *wake <= at(time)) {
            assert!(wake > self.now, "the timer is set to the past");
            self.now = wake;
            self.settle();
        }
        self.now = at(time);
        self
    }

    /// Advances the clock with no process running, and then starts one.
    pub fn restart_at(&mut self, time: &str) -> &mut Self {
        self.now = at(time);
        self.settle()
    }

    pub fn tick(&mut self, seconds: u64) {
        self.now = TimeSpan::from_secs(seconds).after(self.now);
    }

    pub fn status(&self) -> &BackupScheduleDetails {
        &self.schedule.status.details
    }

    pub fn last_run(&self) -> &Outcome {
        self.status().last_run.as_ref().unwrap()
    }

    pub fn wait(&self, reason: &str) -> Option<&Wait> {
        self.schedule
            .status
            .standing
            .waits
            .iter()
            .find(|wait| wait.reason == reason)
    }

    /// The slot of every backup that was created, in order.
    pub fn slots(&self) -> Vec<&str> {
        let manifests = self.created.iter().map(|(_, backup)| &backup.manifest);
        manifests
            .map(|manifest| {
                manifest["metadata"]["annotations"][keys::SLOT]
                    .as_str()
                    .unwrap()
            })
            .collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.backups
            .iter()
            .map(|backup| backup.name().as_str())
            .collect()
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::StartRun {
                details,
                first_batch,
                ..
            } => {
                if self.write() {
                    self.schedule.status.details = *details;
                    self.create(first_batch);
                }
            }
            Step::Create { batch, .. } => self.create(batch),
            Step::Prune { deletions, .. } => {
                for deletions in deletions {
                    if self.write() {
                        self.backups
                            .retain(|backup| backup.name() != deletions.backup.name());
                    }
                }
            }
            Step::DeleteUncut { snapshot, .. } => {
                if self.write() {
                    self.backups
                        .retain(|backup| backup.name() != snapshot.name());
                }
            }
            Step::PatchSnapshot { snapshot, patch } => {
                if self.write() {
                    let patch = snapshot_patch(&snapshot, &patch);
                    let changes: BTreeMap<Text, Option<Text>> =
                        decode(patch["metadata"]["annotations"].clone());
                    let annotations = &mut self.backup(snapshot.name()).meta.annotations;
                    annotations.retain(|key| !changes.contains_key(key));
                    let added = changes
                        .iter()
                        .filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?)));
                    *annotations = annotations.iter().chain(added).collect();
                }
            }
            other => panic!("a BackupSchedule must not {other}"),
        }
    }

    fn create(&mut self, batch: CreateBatch) {
        for new in batch.candidates.into_iter().take(batch.limit) {
            if !self.names().contains(&new.key.name.as_str()) && self.write() {
                let backup = backup(
                    new.kind,
                    &new.key.name,
                    &new.manifest,
                    self.now,
                    self.new_backups,
                );
                self.backups.push(backup.into());
                self.created.push((self.now, new));
            }
        }
    }

    fn write(&mut self) -> bool {
        let alive = self.writes_left > 0;
        self.writes_left = self.writes_left.saturating_sub(1);
        alive
    }
}

pub fn claim(name: &str, phase: &str) -> Arc<Claim> {
    let metadata = json!({"namespace": "velero", "name": name, "uid": format!("uid-{name}")});
    Arc::new(decode(
        json!({"metadata": metadata, "status": {"phase": phase}}),
    ))
}

/// What a manifest becomes once it is stored.
pub fn backup(
    kind: BackupKind,
    name: &str,
    manifest: &Value,
    created: Timestamp,
    progress: Progress,
) -> Backup {
    let mut metadata = manifest["metadata"].clone();
    metadata["namespace"] = "velero".into();
    metadata["name"] = name.into();
    metadata["creationTimestamp"] = json!(created);
    let claim = manifest["spec"]["source"]["persistentVolumeClaimName"].as_str();
    Backup {
        kind,
        meta: decode(metadata),
        progress,
        error: None,
        claim: claim
            .filter(|_| kind == BackupKind::VolumeSnapshot)
            .map(Text::from),
        group: None,
        began: None,
        expires: None,
        coverage: None,
    }
}

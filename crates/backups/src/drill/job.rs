//! The user's check: a CronJob, and the Job that a drill creates from it.

use std::collections::BTreeSet;

use holdkeeper_api::backups::{BackupSchedule, keys};
use holdkeeper_api::{Kind, Meta, Text, View};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::record::{Drill, adopt};

const VOLUMES: &str = "/spec/template/spec/volumes";
const CLAIM_NAME: &str = "/persistentVolumeClaim/claimName";

/// A CronJob. It and its Job are only read live, since the rights to them are given by namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CronJob {
    metadata: Meta,
    spec: CronJobSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CronJobSpec {
    suspend: bool,
    /// Raw, so that fields of later Kubernetes releases survive.
    job_template: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Job {
    metadata: Meta,
    status: JobStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<JobCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct JobCondition {
    r#type: Text,
    status: Text,
    reason: Text,
    message: Text,
}

impl View for CronJob {
    const KIND: Kind = Kind::namespaced("batch", &["v1"], "CronJob", "cronjobs");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl View for Job {
    const KIND: Kind = Kind::namespaced("batch", &["v1"], "Job", "jobs");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// The claims by which a CronJob is judged.
#[derive(Clone, Debug, Default)]
pub struct ClaimSets {
    /// Those that have a snapshot in the drill's run.
    pub backed_up: BTreeSet<Text>,
    /// Those that the schedule selects now.
    pub selected: BTreeSet<Text>,
}

impl CronJob {
    /// The backed-up claims that its pod mounts. Fails if a drill of `schedule` must not run it.
    pub fn check(&self, schedule: &str, claims: &ClaimSets) -> Result<BTreeSet<Text>, String> {
        let allowed = self
            .metadata
            .annotations
            .get(keys::VERIFIES)
            .unwrap_or_default();
        if !allowed
            .split(',')
            .any(|name| name.trim().eq_ignore_ascii_case(schedule))
        {
            return Err(format!(
                "does not name {schedule} in its annotation {}",
                keys::VERIFIES
            ));
        }
        if !self.spec.suspend {
            return Err("is not suspended, so it also runs on the live claims".to_owned());
        }
        let volumes = self.spec.job_template.pointer(VOLUMES);
        let volumes = volumes.and_then(Value::as_array).into_iter().flatten();
        let names = volumes.filter_map(|volume| volume.pointer(CLAIM_NAME)?.as_str());
        let (copied, others): (BTreeSet<_>, BTreeSet<_>) = names
            .map(Text::from)
            .partition(|name| claims.backed_up.contains(name));
        if let Some(live) = others.intersection(&claims.selected).next() {
            return Err(format!(
                "would mount the live claim {live}, which has no snapshot in the run"
            ));
        }
        if copied.is_empty() {
            return Err("mounts none of the run's claims, so it would check nothing".to_owned());
        }
        Ok(copied)
    }

    /// The drill's Job, which mounts copies in place of the claims in `mounted`.
    pub fn job(&self, schedule: &BackupSchedule, drill: &Drill, mounted: &BTreeSet<Text>) -> Value {
        let template = &self.spec.job_template;
        let metadata = |field| {
            template["metadata"][field]
                .as_object()
                .cloned()
                .unwrap_or_default()
        };
        let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
        // It could be deleted before its result is read, and would then be run again.
        spec.remove("ttlSecondsAfterFinished");
        let mut job = json!({
            "metadata": {"labels": metadata("labels"), "annotations": metadata("annotations")},
            "spec": spec,
        });
        job["metadata"]["annotations"][keys::DRILL] = json!(drill.started);
        adopt(&mut job, schedule);
        let volumes = job.pointer_mut(VOLUMES).and_then(Value::as_array_mut);
        let names = volumes
            .into_iter()
            .flatten()
            .filter_map(|it| it.pointer_mut(CLAIM_NAME));
        for name in names {
            if let Some(claim) = name.as_str().filter(|claim| mounted.contains(*claim)) {
                *name = json!(drill.copy_name(schedule, claim));
            }
        }
        job
    }
}

impl Job {
    /// Whether it was created for `drill`, and not for an earlier one.
    pub fn is_of(&self, drill: &Drill) -> bool {
        let started = self.metadata.annotations.get(keys::DRILL);
        started.and_then(|time| time.parse::<Timestamp>().ok()) == Some(drill.started)
    }

    /// `None` until it has completed or failed.
    pub fn result(&self) -> Option<Result<(), String>> {
        let mut holding = self
            .status
            .conditions
            .iter()
            .filter(|it| it.status == "True");
        holding.find_map(|condition| match condition.r#type.as_str() {
            "Complete" => Some(Ok(())),
            "Failed" => Some(Err(format!("{}: {}", condition.reason, condition.message))),
            _ => None,
        })
    }
}

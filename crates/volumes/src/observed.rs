//! Everything that the plan for one policy depends on, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::k8s::{Claim, Pod, StatefulSet, StorageClass};
use holdkeeper_api::volumes::{Journal, Policy, ResourceQuota};
use holdkeeper_api::{Meta, Text, Wait};
use serde::Deserialize;

use crate::usage::tracker::Assessments;

#[derive(Debug, Default)]
pub struct Observed {
    /// The policy, unless it is deleted, with its objects or the reason why they cannot be read.
    pub policy: Option<(Arc<Policy>, Result<PolicyObjects, Wait>)>,
    pub recreations: Vec<ObservedRecreation>,
    pub eviction: EvictionState,
    /// Read only when claims are about to be deleted.
    pub users: Option<ClaimUsers>,
}

/// The state of the pod in `status.restarting`, read live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EvictionState {
    /// The pod has not been evicted, or no pod is being restarted.
    #[default]
    Pending,
    /// The pod is deleted or terminating.
    Done(PodManagement),
}

/// A StatefulSet's `podManagementPolicy`. Other workloads count as `Parallel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum PodManagement {
    /// A missing pod is replaced at once.
    Parallel,
    /// A missing pod is replaced only when those before it are ready.
    #[serde(other)]
    OrderedReady,
}

/// The objects that the plan for a policy depends on.
#[derive(Clone, Debug, Default)]
pub struct PolicyObjects {
    /// The StatefulSet that the policy names.
    pub set: Option<Arc<StatefulSet>>,
    /// The metadata of its claim templates. Read live, and only if `needs_template_metadata`.
    pub template_metadata: Vec<Meta>,
    /// Sorted by name. Includes claims that the policy has set metadata on and may no longer cover.
    pub claims: Vec<CandidateClaim>,
    /// The policies that may cover one of the claims, oldest first.
    pub policies: Vec<Arc<Policy>>,
    pub classes: BTreeMap<Text, Arc<StorageClass>>,
    pub quotas: Vec<Arc<ResourceQuota>>,
    /// The namespace's schedules. May be incomplete: they are listed live before an expansion.
    pub schedules: Vec<Arc<BackupSchedule>>,
    /// The schedule that `backupBeforeResize` names.
    pub backup_schedule: Option<Result<Arc<BackupSchedule>, Wait>>,
    /// The namespace's journals.
    pub journals: Vec<Arc<Journal>>,
    /// Under `Recreate`, the StatefulSet's pods.
    pub pods: Vec<Arc<Pod>>,
    /// Why `journals` or `pods` may be incomplete. This blocks a re-creation, but no expansion.
    pub incomplete: Option<Wait>,
    /// If the policy has `autoGrow`: the verdicts on its claims, or why nothing is sampled.
    pub usage: Option<Result<Assessments, Wait>>,
    /// Whether this process serves the StatefulSet webhook.
    pub has_webhook: bool,
}

/// A claim that the policy may cover.
#[derive(Clone, Debug, Default)]
pub struct CandidateClaim {
    pub claim: Arc<Claim>,
    /// The StatefulSets that would give a claim this name.
    pub sets: Vec<Arc<StatefulSet>>,
    /// The pods that mount it and are neither Succeeded nor Failed.
    pub pods: Vec<Arc<Pod>>,
}

/// A re-creation that the policy began. The journal was read live, and then the StatefulSet.
#[derive(Clone, Debug)]
pub struct ObservedRecreation {
    pub journal: Journal,
    pub set: Option<StatefulSet>,
    pub pods: Result<Vec<Arc<Pod>>, Wait>,
}

/// Everything in the namespace that can use a claim, read live.
#[derive(Clone, Debug, Default)]
pub struct ClaimUsers {
    pub pods: Vec<Pod>,
    pub sets: Vec<StatefulSet>,
    pub journals: Vec<Journal>,
    pub policies: Vec<Policy>,
}

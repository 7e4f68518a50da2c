//! Every reason for which a VolumePolicy waits.

use holdkeeper_api::Reason;

// The policy as a whole.
pub const SUSPENDED: Reason = Reason::progress("Suspended", "Set spec.suspend to false.");
pub const STATEFUL_SET_MISSING: Reason = Reason::blocked(
    "StatefulSetMissing",
    "Create the StatefulSet, or correct spec.statefulSetName.",
);
pub const TEMPLATE_MISSING: Reason = Reason::blocked(
    "TemplateMissing",
    "Name one of the StatefulSet's volumeClaimTemplates.",
);
pub const TOO_MANY_CLAIMS: Reason = Reason::blocked(
    "TooManyClaims",
    "Split the claims between several policies, or raise the flag volumes.max-claims.",
);
pub const NO_CLAIMS: Reason = Reason::warning(
    "NoClaims",
    "Check spec.claimSelector, unless the claims are yet to come.",
);
pub const SIZE_IMPLAUSIBLE: Reason =
    Reason::warning("SizeImplausible", "Give the size a unit such as Mi or Gi.");

// Which policy and StatefulSet a claim belongs to.
pub const POLICY_CONFLICT: Reason = Reason::blocked(
    "PolicyConflict",
    "Delete or narrow one of the two policies.",
);
pub const CLAIM_AMBIGUOUS: Reason = Reason::blocked(
    "ClaimAmbiguous",
    "Rename one of the StatefulSets, or pick the claim with a claimSelector.",
);
pub const CLAIM_UNLABELLED: Reason = Reason::blocked(
    "ClaimUnlabelled",
    "If the claim is this StatefulSet's, give it the matchLabels of the StatefulSet's selector.",
);
pub const RECORD_UNKNOWN: Reason = Reason::blocked(
    "RecordUnknown",
    "Run the release of Holdkeeper that wrote the record, or remove the record.",
);

// Before a claim is patched.
pub const UPDATE_PENDING: Reason = Reason::progress(
    "UpdatePending",
    "Ends when Holdkeeper has patched the claim.",
);
pub const UNBOUND: Reason =
    Reason::progress("ClaimUnbound", "Ends when the claim is bound to a volume.");
pub const RESIZE_DISABLED: Reason =
    Reason::blocked("ResizeDisabled", "Turn the flag volumes.resize on.");
pub const GROWTH_TOO_LARGE: Reason = Reason::blocked(
    "GrowthTooLarge",
    "If the size is meant, grow in smaller steps or raise the flag volumes.max-growth.",
);
pub const CLASS_NOT_EXPANDABLE: Reason = Reason::blocked(
    "ClassNotExpandable",
    "Set allowVolumeExpansion: true on the StorageClass, if its driver can expand volumes.",
);
pub const QUOTA_EXCEEDED: Reason =
    Reason::blocked("QuotaExceeded", "Raise the quota, or ask for less.");
pub const METADATA_CONFLICT: Reason = Reason::blocked(
    "MetadataConflict",
    "Remove the key from the claim or from the policy.",
);

pub const CHANGE_DROPPED: Reason = Reason::blocked(
    "ChangeDropped",
    "Check that the cluster has VolumeAttributesClasses, and that no admission webhook undoes the change.",
);

// Under backupBeforeResize.
pub const SCHEDULE_MISSING: Reason = Reason::blocked(
    "ScheduleMissing",
    "Create the BackupSchedule, or correct spec.backupBeforeResize.",
);
pub const NOT_IN_SCHEDULE: Reason = Reason::blocked(
    "ClaimNotInSchedule",
    "Make the schedule select the claim, or name another.",
);
pub const AWAITING_BACKUP: Reason = Reason::progress(
    "AwaitingBackup",
    "Ends when a fresh run of the schedule has succeeded.",
);
pub const BACKUP_STALLED: Reason = Reason::blocked(
    "BackupStalled",
    "Clear what the schedule waits for, or remove spec.backupBeforeResize.",
);
pub const BACKUP_FAILED: Reason = Reason::blocked(
    "BackupFailed",
    "Remove the cause and run `holdkeeper backup now`, or wait for the next slot.",
);
pub const BACKUP_SKIPPED: Reason = Reason::warning(
    "BackupSkipped",
    "Find out why the schedule had no good run within backupBeforeResize.timeout. Ends with its next good run.",
);

// Under autoGrow.
pub const USAGE_SOURCE_OFF: Reason = Reason::blocked(
    "UsageSourceOff",
    "Set the flag volumes.usage-source to kubelet, or to prometheus with prometheus.url.",
);
pub const AT_MAX_SIZE: Reason =
    Reason::blocked("AtMaxSize", "Raise autoGrow.maxSize, or free some space.");
pub const NEAR_MAX_SIZE: Reason = Reason::warning(
    "NearMaxSize",
    "Raise autoGrow.maxSize before the claim fills.",
);
pub const USAGE_UNKNOWN: Reason = Reason::warning(
    "UsageUnknown",
    "Remove the cause that the message names. Until then the claim does not grow by its usage.",
);
pub const USAGE_NOT_PER_CLAIM: Reason = Reason::warning(
    "UsageNotPerClaim",
    "Remove autoGrow for this claim: growing it would add no space.",
);
pub const GROWTH_RATIONED: Reason = Reason::warning(
    "GrowthRationed",
    "Find out what fills the volume. To grow it now, raise size, or autoGrow.maxPerDay.",
);
pub const GROWTH_INEFFECTIVE: Reason = Reason::warning(
    "GrowthIneffective",
    "Find out why the file system did not grow. To let the claim grow again, remove its annotation volumes.holdkeeper.dev/grown.",
);
pub const RESIZE_CONDITION_STUCK: Reason = Reason::warning(
    "GrowthIneffective",
    "Read the claim's Events. Restarting its pod makes the kubelet finish a resize.",
);
pub const QUOTA_SHORT: Reason = Reason::warning(
    "QuotaShort",
    "Raise the quota before the claim has to grow again.",
);
pub const MANIFEST_BEHIND: Reason = Reason::warning(
    "ManifestBehind",
    "Turn the webhook on, or put the new size in the manifest and then in the policy's size.",
);
pub const OTHER_AUTOSCALER: Reason = Reason::warning(
    "OtherAutoscaler",
    "Remove the other tool's annotations from the claim, or autoGrow from the policy.",
);
pub const AWAITING_SAMPLE: Reason = Reason::note(
    "AwaitingSample",
    "Ends when a sample shows the larger file system.",
);

// While the driver works.
pub const RESIZING: Reason =
    Reason::progress("Resizing", "Ends when the driver has grown the volume.");
pub const FILE_SYSTEM_PENDING: Reason = Reason::progress(
    "FileSystemResizePending",
    "Ends when the kubelet has grown the file system.",
);
pub const AWAITING_MOUNT: Reason =
    Reason::note("AwaitingMount", "Ends when a pod mounts the claim.");
pub const MODIFYING: Reason = Reason::progress(
    "Modifying",
    "Ends when the driver has applied the VolumeAttributesClass.",
);
pub const ATTRIBUTES_PENDING: Reason = Reason::blocked(
    "AttributesClassPending",
    "Create the VolumeAttributesClass, or correct its name. If it exists by now, restart the driver's resizer, which may not have noticed.",
);
pub const ATTRIBUTES_INFEASIBLE: Reason = Reason::blocked(
    "AttributesClassInfeasible",
    "Name a VolumeAttributesClass that the driver accepts.",
);
pub const INFEASIBLE: Reason = Reason::blocked(
    "ResizeInfeasible",
    "Ask for a size that the driver accepts and that is above the claim's capacity.",
);
pub const NOT_LOWERED: Reason = Reason::warning(
    "RequestNotLowered",
    "Ends when the volume has grown. While the driver fails, a size just above the claim's capacity still takes the place of the request.",
);
pub const STALLED: Reason = Reason::blocked(
    "ResizeStalled",
    "See the claim's Events. Some drivers grow a volume only while no pod uses it, or a file system only when mounting: see spec.restartPods.",
);

// Restarting pods.
pub const RESTARTING: Reason =
    Reason::progress("RestartingPod", "Ends when the pod's replacement is ready.");
pub const DISRUPTION_BUDGET: Reason = Reason::progress(
    "DisruptionBudget",
    "Ends when the PodDisruptionBudget allows an eviction. If no pod can turn ready first, set its unhealthyPodEvictionPolicy to AlwaysAllow.",
);
pub const POD_UNMANAGED: Reason = Reason::blocked("PodUnmanaged", "Restart the pod yourself.");

// Claim templates.
pub const TEMPLATE_AWAITS_CLAIMS: Reason = Reason::progress(
    "TemplateAwaitsClaims",
    "Ends when the claims have followed the policy.",
);
pub const ROLLOUT: Reason = Reason::progress(
    "RolloutInProgress",
    "Ends when the StatefulSet has exactly its pods, all of its latest revision.",
);
pub const SETTLING: Reason = Reason::progress(
    "Settling",
    "Ends when the StatefulSet and its pods are as old as volumes.recreate-settle.",
);
pub const RECREATING: Reason = Reason::progress(
    "Recreating",
    "Ends when the new StatefulSet has adopted its pods. See `holdkeeper journal list`.",
);
pub const STATEFUL_SET_OWNED: Reason = Reason::blocked(
    "StatefulSetOwned",
    "Change the size through the StatefulSet's owner, or set spec.templateUpdate to Never.",
);
pub const STATEFUL_SET_HAS_FINALIZER: Reason = Reason::blocked(
    "StatefulSetHasFinalizer",
    "Have the finalizer removed, or set spec.templateUpdate to Never.",
);
pub const POD_TEMPLATE_MUTATED: Reason = Reason::blocked(
    "PodTemplateMutated",
    "Roll that change out first, or set spec.templateUpdate to Never.",
);
pub const OVERRULED: Reason = Reason::blocked(
    "RecreationOverruled",
    "Bring the manifest in line or turn the webhook on. Any change to the policy's spec then tries again.",
);

// Deleting claims.
pub const DELETION_DISABLED: Reason = Reason::blocked(
    "ClaimDeletionDisabled",
    "Turn the flag volumes.claim-deletion on, or set spec.claimDeletionPolicy to Retain.",
);
pub const DELETING: Reason = Reason::progress(
    "DeletingClaim",
    "Ends when Holdkeeper has deleted the claim.",
);
pub const CLAIM_IN_USE: Reason = Reason::progress(
    "ClaimInUse",
    "Remove what uses the claim before the deadline, or it is kept.",
);

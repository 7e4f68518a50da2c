//! Every reason for which a node waits.

use holdkeeper_api::{ObjectRef, Reason, Wait};

// Before a slot.
pub const NO_GROUP: Reason = Reason::warning(
    "NoUpdateGroup",
    "Create a group that selects the node, or withdraw the request.",
);
pub const BAD_TOKEN: Reason = Reason::warning(
    "InvalidToken",
    "Request again with a token of 1 to 128 bytes.",
);
pub const REBOOT_LOOP: Reason = Reason::warning(
    "RebootLoop",
    "Mend the agent's sentinel, or remove the annotation update.holdkeeper.dev/futile-reboots to try again.",
);
pub const INVALID_GROUP: Reason = Reason::blocked("InvalidSpec", "Correct the group's spec.");
pub const TOO_MANY_NODES: Reason = Reason::blocked(
    "TooManyNodes",
    "Split the nodes between several groups, or raise the flag updates.max-nodes.",
);
pub const UNKNOWN_RECORD: Reason = Reason::blocked(
    "UnknownRecord",
    "Run the release that wrote it, or make sure that the node is not being updated and remove the annotation.",
);
pub const SUSPENDED: Reason = Reason::note("Suspended", "Set suspend to false.");
pub const SKIPPED: Reason = Reason::note("Skipped", "Remove the annotation.");
pub const WINDOW_CLOSED: Reason = Reason::note("WindowClosed", "Ends when a window opens.");
pub const AWAITING_APPROVAL: Reason = Reason::warning(
    "AwaitingApproval",
    "Set the annotation that the message names.",
);
pub const BUDGET_FULL: Reason = Reason::progress(
    "BudgetFull",
    "Ends when the node in the way is available again.",
);
/// As [`BUDGET_FULL`], when nodes that are not being updated use up the whole budget.
pub const BUDGET_USED_UP: Reason = Reason::blocked(
    BUDGET_FULL.name,
    "Repair, uncordon or delete the node in the way, or raise maxUnavailable.",
);
pub const RESERVING: Reason = Reason::progress("Reserving", "Ends when the slot is recorded.");
pub const LEDGER_FULL: Reason =
    Reason::progress("LedgerFull", "Ends when another node frees its slot.");
pub const INACTIVE: Reason = Reason::note(
    "ControllerInactive",
    "Turn updates.enabled on and updates.dry-run off.",
);

// Gates.
pub const GATE_CLOSED: Reason = Reason::progress(
    "GateClosed",
    "Ends when the gate opens. To let one node pass, except during a soak, set update.holdkeeper.dev/skip-gates to its token.",
);
pub const GATE_UNKNOWN: Reason = Reason::progress(
    "GateUnknown",
    "Ends when the gate can be measured. Try it with `holdkeeper update check`.",
);
/// As [`GATE_UNKNOWN`], when the gate, a flag or a right must change.
pub const GATE_BROKEN: Reason = Reason::blocked(
    GATE_UNKNOWN.name,
    "Correct what the message names, and try the gate with `holdkeeper update check`.",
);
pub const GATE_STALE: Reason = Reason::progress(
    "GateStale",
    "Ends with the next measurement. If none comes, check the operator that writes it.",
);
pub const BLOCKING_POD: Reason = Reason::progress(
    "BlockingPod",
    "Ends when the pod does. To evict it, set update.holdkeeper.dev/skip-gates to the node's token.",
);

// Zones and replicas.
pub const AWAITING_ZONE: Reason = Reason::progress(
    "AwaitingZone",
    "Ends when the other zone's updates are over.",
);
/// As [`AWAITING_ZONE`], behind a node that is not being updated.
pub const ZONE_DOWN: Reason = Reason::blocked(
    AWAITING_ZONE.name,
    "Repair, uncordon or delete the node in the way.",
);
pub const ZONE_MISSING: Reason = Reason::blocked(
    "ZoneMissing",
    "Give the node the label that topologyKey names.",
);
pub const AWAITING_REPLICA: Reason = Reason::progress(
    "AwaitingReplica",
    "Ends when the node in the way has freed its slot.",
);
pub const REPLICA_NOT_READY: Reason =
    Reason::progress("ReplicaNotReady", "Ends when the replica is Ready.");

// Canaries and halting.
pub const AWAITING_CANARY: Reason = Reason::progress(
    "AwaitingCanary",
    "Ends when the canaries have passed their soak. To go on without one that is blocked, skip that node.",
);
/// As [`AWAITING_CANARY`], when no node that could be one has asked.
pub const NO_CANARY: Reason = Reason::warning(
    AWAITING_CANARY.name,
    "Request an update of a node that canary.nodeSelector picks.",
);
pub const SOAKING: Reason = Reason::progress(
    "Soaking",
    "Ends when the canaries have stayed Ready for long enough.",
);
pub const HALTED: Reason = Reason::blocked(
    "Halted",
    "Find out why the update failed, and then run `holdkeeper update resume` for the group.",
);

// Marks.
pub const NODE_BEING_REMOVED: Reason = Reason::progress(
    "NodeBeingRemoved",
    "Ends when the autoscaler deletes the node, or takes its taint back.",
);
pub const LEAVING_LOAD_BALANCERS: Reason = Reason::progress(
    "LeavingLoadBalancers",
    "Ends after marks.loadBalancerDelay.",
);

// In any phase.
pub const AWAITING_HEARTBEAT: Reason = Reason::progress(
    "AwaitingHeartbeat",
    "Ends when the kubelets renew their Leases, as they do every 10 seconds.",
);
pub const NODE_SILENT: Reason = Reason::progress(
    "NodeSilent",
    "Check that node's kubelet. Ends when it renews its Lease, or the node is marked NotReady.",
);
pub const LEASES_FORBIDDEN: Reason = Reason::blocked(
    "LeasesForbidden",
    "Allow Holdkeeper's ServiceAccount to list the Leases in kube-node-lease.",
);

// Draining.
pub const UNMANAGED_POD: Reason = Reason::blocked(
    "UnmanagedPod",
    "Delete the pod, or set drain.unmanagedPods to Evict.",
);
pub const IMPOSSIBLE_BUDGET: Reason = Reason::blocked(
    "PodCannotBeEvicted",
    "Add a replica or relax the PodDisruptionBudget. If an operator moves the pod after a cordon, set drain.preflight to false.",
);
pub const OVERLAPPING_BUDGETS: Reason = Reason::blocked(
    "OverlappingDisruptionBudgets",
    "Make only one PodDisruptionBudget select the pod.",
);
pub const POD_STUCK: Reason = Reason::blocked(
    "PodStuckTerminating",
    "Check the pod's finalizers and its kubelet, or set drain.skipTerminatingAfter.",
);
pub const ATTACHMENT_STUCK: Reason = Reason::blocked(
    "VolumeAttachmentStuck",
    "Check the CSI driver. If the storage has let go of the node, delete the VolumeAttachment and remove its finalizers.",
);
pub const DISRUPTION_BUDGET: Reason = Reason::progress(
    "AwaitingDisruptionBudget",
    "Ends when enough of the budget's pods are healthy.",
);
pub const DRAINING: Reason = Reason::progress("Draining", "Ends when the pod is gone.");
pub const DETACHING: Reason = Reason::progress("Detaching", "Ends when the volume is detached.");
pub const DRAIN_TIMED_OUT: Reason = Reason::blocked(
    "DrainTimedOut",
    "Clear what was in the way, or raise the drain's timeout; Holdkeeper tries again.",
);
pub const DRAIN_INTERRUPTED: Reason = Reason::warning(
    "DrainInterrupted",
    "Stop whatever undoes the drain; Holdkeeper tries again.",
);
pub const DRAIN_FAILED: Reason = Reason::warning(
    "DrainFailed",
    "Holdkeeper tries again. If pods need longer to end, raise the drain's timeout.",
);
pub const DRAIN_RETRIED: Reason = Reason::warning(
    "DrainRetried",
    "Clear the cause, or give up with the annotation update.holdkeeper.dev/skip.",
);
pub const POD_RETURNS: Reason = Reason::blocked(
    "PodKeepsReturning",
    "Make the owner's pods respect a cordon: no nodeName, and no toleration of every taint.",
);

// After the grant.
pub const UPDATING: Reason = Reason::progress(
    "Updating",
    "Ends when the requester has finished and the node is Ready.",
);
pub const STALLED: Reason = Reason::blocked(
    "UpdateStalled",
    "Bring the node and its pods back and report the update done, or delete the Node. No timer frees the slot.",
);
pub const TOKEN_CHANGED: Reason = Reason::warning(
    "TokenChanged",
    "Once the earlier update is over, set update.holdkeeper.dev/done to its token.",
);
pub const FENCED: Reason = Reason::progress("NodeFenced", "Ends when the fence is released.");
pub const SETTLING: Reason = Reason::progress(
    "Settling",
    "Ends when the node and its evicted pods have been Ready for long enough.",
);

// Deckhouse.
pub const NO_CHECKSUMS: Reason = Reason::blocked(
    "ChecksumsMissing",
    "Restore the Secret, which Deckhouse's node-manager writes.",
);
pub const NOT_SERVED: Reason = Reason::blocked(
    "RollingUpdateNotServed",
    "Set disruptions.approvalMode to Automatic or Manual.",
);
pub const GROUP_NOT_READY: Reason = Reason::progress(
    "GroupNotReady",
    "Ends when the NodeGroup has all its nodes, and they are Ready.",
);

/// The wait of a node whose pods this reconcile has not read or not checked.
pub fn not_checked(subject: ObjectRef) -> Wait {
    RESERVING.wait(subject, "its pods are yet to be checked")
}

//! Every reason for which fencing waits.

use holdkeeper_api::{Reason, Wait};

// A node that has failed, and has no NodeFence.
const FENCE_BY_HAND: &str = "If the node is dead, run `holdkeeper fence node` with its name.";
pub const NODE_NOT_READY: Reason = Reason::warning("NodeNotReady", FENCE_BY_HAND);
pub const AUTO_FENCE_PENDING: Reason = Reason::progress(
    "AutoFencePending",
    "Ends when the node is back, or after fencing.auto-after.",
);
pub const AUTO_FENCE_HELD_OFF: Reason = Reason::warning("AutoFenceHeldOff", FENCE_BY_HAND);
pub const AUTO_FENCE_QUEUED: Reason = Reason::warning(
    "AutoFenceQueued",
    "Have the earlier fence released, or run `holdkeeper fence node` with this node's name.",
);
pub const NOT_FENCEABLE: Reason = Reason::warning(
    "NotFenceable",
    "If the node is dead, run `holdkeeper fence node` with its name and --address.",
);

// Before anything is blocked.
pub const NODE_READY: Reason = Reason::blocked(
    "NodeReady",
    "Make sure that this is the right node, then set spec.force.",
);
pub const NODE_NOT_FOUND: Reason = Reason::blocked(
    "NodeNotFound",
    "Delete the NodeFence, and check the node's name.",
);
pub const RESTORED: Reason = Reason::blocked(
    "RestoredFromBackup",
    "Delete the NodeFence; create a new one if the node is dead now.",
);

// Why a fence is incomplete.
pub const NO_ADDRESS: Reason = Reason::blocked(
    "NoAddress",
    "Annotate the Node with holdkeeper.dev/storage-addresses, or set the NodeFence's spec.addresses.",
);
pub const INVALID_ADDRESS: Reason = Reason::blocked(
    "InvalidAddress",
    "List single hosts only, such as 10.0.0.7 or fd00::7/128.",
);
pub const ADDRESS_IN_USE: Reason = Reason::blocked(
    "AddressInUse",
    "Power the node off, then set the out-of-service taint yourself.",
);
pub const NO_BACKEND: Reason = Reason::blocked(
    "NoBackend",
    "Install csi-addons, or give the direct backend Ceph's programs, monitors and a key.",
);
pub const NO_CREDENTIALS: Reason = Reason::blocked(
    "NoCredentials",
    "Create a NetworkFenceClass for the driver, or the Secret that the message names.",
);
pub const UNKNOWN_VOLUME: Reason = Reason::blocked(
    "UnknownVolume",
    "Restore the PersistentVolume, or power the node off and set the out-of-service taint yourself.",
);
pub const CEPH_FAILED: Reason = Reason::blocked(
    "CephFailed",
    "Check that Ceph's monitors are reachable and that the key has the caps; Holdkeeper retries.",
);
pub const UNSAFE_DRIVER: Reason = Reason::blocked(
    "UnsafeDriver",
    "List the driver in fencing.safe-drivers, or power the node off and set spec.force.",
);
/// Replaces any of the reasons above when `spec.force` is set.
pub const PARTIAL: Reason = Reason::warning(
    "Partial",
    "Power the node off: it may still reach some of its storage.",
);
pub const LOCAL_DAEMON: Reason = Reason::warning(
    "CephDaemonOnNode",
    "Nothing, if the node is dead: its Ceph daemons are cut off until the release.",
);
pub const EXCLUDED: Reason = Reason::note(
    "WatcherExcluded",
    "If the address is the node's own, list it with the others in spec.addresses.",
);

// Only in `fence check` and the metrics. None of these keeps a fence from being asked for.
pub const NO_SIDECAR: Reason = Reason::blocked(
    "NoSidecar",
    "Enable the csi-addons sidecar of the driver's controller plugin, and check its CSIAddonsNode.",
);
pub const SIDECAR_ON_NODE: Reason = Reason::warning(
    "SidecarOnNode",
    "Run the driver's controller plugin on two nodes.",
);
pub const NOT_ADMITTED: Reason = Reason::blocked(
    "NetworkFenceRefused",
    "Remove the cause that the API server names.",
);
pub const NOT_ACTIVE: Reason = Reason::blocked(
    "FencingOff",
    "Turn fencing.enabled on and fencing.dry-run off.",
);

// Asking a backend.
pub const AWAITING_BACKEND: Reason =
    Reason::progress("AwaitingBackend", "Ends when the backend confirms.");
pub const UNANSWERED: Reason = Reason::blocked(
    "Unanswered",
    "Check that the csi-addons controller and the driver's sidecar are running.",
);
pub const BACKEND_FAILED: Reason = Reason::blocked(
    "NetworkFenceFailed",
    "Remove the cause that the driver names; csi-addons retries.",
);
pub const NOT_ON_BLOCKLIST: Reason = Reason::blocked(
    "NotOnBlocklist",
    "Upgrade ceph-csi, or run `ceph osd blocklist range add ADDRESS/32 157784760` for each address.",
);
pub const UNVERIFIED: Reason = Reason::note(
    "Unverified",
    "Nothing, or give Holdkeeper Ceph's programs, monitors and a key that may read.",
);
/// As [`UNVERIFIED`], where some releases of the driver are known to answer wrongly.
pub const UNVERIFIED_CEPHFS: Reason = Reason::warning(
    UNVERIFIED.name,
    "Check ceph-csi's version, or give Holdkeeper Ceph's programs, monitors and a key that may read.",
);
pub const OTHER_RELEASE: Reason = Reason::progress(
    "AddressBeingReleased",
    "Ends when the other fence has been released.",
);

// While the fence holds.
pub const TAINTING: Reason =
    Reason::progress("Tainting", "Ends when Holdkeeper has set the taint.");
pub const FAILOVER_FIRST: Reason = Reason::warning(
    "FailoverFirst",
    "Check the data on these volumes, unless the node is known to have been off.",
);
pub const CONFLICT: Reason = Reason::warning(
    "AddressConflict",
    "If the fenced machine is off, set spec.confirmRelease; else give the other node another address.",
);
pub const TAINT_REMAINS: Reason = Reason::note(
    "TaintRemains",
    "Power-cycle the node, then remove its out-of-service taint.",
);
pub const AWAITING_REBOOT: Reason = Reason::note(
    "AwaitingReboot",
    "Reboot the node, or set spec.confirmRelease if it is off or has rebooted.",
);
pub const TAINT_REMAINS_AFTER_REBOOT: Reason = Reason::note(
    TAINT_REMAINS.name,
    "Remove the node's out-of-service taint.",
);
pub const AWAITING_READY: Reason = Reason::note(
    AWAITING_REBOOT.name,
    "Bring the node's kubelet back, or set spec.confirmRelease if it needs its storage for that.",
);
pub const NODE_GONE: Reason = Reason::warning(
    "NodeGone",
    "Set spec.confirmRelease once the machine is off or has rebooted.",
);
pub const REGISTERED_AGAIN: Reason = Reason::warning(
    "NodeRegisteredAgain",
    "Set spec.confirmRelease once the fenced machine is off or has rebooted.",
);
pub const DELETION_WAITS: Reason = Reason::warning(
    "DeletionWaits",
    "Let the fence be released, or set spec.confirmRelease if the machine is off or has rebooted.",
);

// Releasing.
pub const RELEASING: Reason = Reason::progress("Releasing", "Ends when the fence has been lifted.");
pub const ADDRESS_HELD: Reason = Reason::blocked("AddressHeld", "Release the other fence too.");
pub const STILL_ON_BLOCKLIST: Reason = Reason::blocked(
    "StillOnBlocklist",
    "Run the command that the message names; the release then goes on.",
);
pub const RELEASE_UNVERIFIED: Reason = Reason::warning(
    "ReleaseUnverified",
    "Look for the node's addresses in `ceph osd blocklist ls`, and remove what is left.",
);
/// [`RELEASE_UNVERIFIED`] after its first report, so that a released fence raises no alert.
pub const RELEASE_UNVERIFIED_NOTE: Reason =
    Reason::note(RELEASE_UNVERIFIED.name, RELEASE_UNVERIFIED.remedy);

// A BMC, in a check or in a fence.
pub const NO_POWER_CONTROL: Reason = Reason::blocked(
    "NoPowerControl",
    "Create a NodePower with the node's name, and set fencing.power.",
);
pub const NO_BMC_CREDENTIALS: Reason = Reason::blocked(
    NO_CREDENTIALS.name,
    "Create the Secret in Holdkeeper's namespace, with the keys username and password.",
);
pub const POWER_UNREACHABLE: Reason = Reason::blocked(
    "PowerUnreachable",
    "Check the NodePower's URL, and that Holdkeeper's pods can reach the BMC; Holdkeeper retries.",
);
pub const POWER_DENIED: Reason = Reason::blocked(
    "PowerDenied",
    "Correct the Secret, or let its user read and reset the system.",
);
pub const CERTIFICATE_MISMATCH: Reason = Reason::blocked(
    "CertificateMismatch",
    "Put the BMC's authority in the Secret's ca.crt, or pin its certificate with `holdkeeper fence fingerprint`.",
);
pub const WRONG_MACHINE: Reason = Reason::blocked(
    "WrongMachine",
    "Correct the NodePower's URL. If it is right and the BMC has another UUID than the Node, set spec.systemUUID.",
);
/// [`WRONG_MACHINE`] for a system with the right UUID. A stored wait is recognised by this remedy.
pub const NOT_ON: Reason = Reason::blocked(
    WRONG_MACHINE.name,
    "Correct the NodePower's URL, or reset the BMC if it reports a wrong power state.",
);
pub const POWER_WITHOUT_NODE: Reason = Reason::blocked(
    NODE_NOT_FOUND.name,
    "Name the NodePower after its Node, or delete it.",
);

/// Whether `wait` is about a BMC or a NodePower that cannot be used.
pub fn is_about_bmc(wait: &Wait) -> bool {
    let reasons = [
        NO_POWER_CONTROL,
        POWER_DENIED,
        CERTIFICATE_MISMATCH,
        WRONG_MACHINE,
        POWER_UNREACHABLE,
    ];
    reasons.iter().any(|reason| wait.is(reason)) || wait.remedy == NO_BMC_CREDENTIALS.remedy
}

// A fence by power.
pub const POWERING_OFF: Reason = Reason::progress("PoweringOff", "Ends when the BMC reports Off.");
pub const POWER_OFF_FAILED: Reason = Reason::blocked(
    "PowerOffFailed",
    "Power the machine off. If its BMC cannot confirm that, set the out-of-service taint yourself, and the NodeFence's spec.power to Never.",
);
pub const NODE_READY_FOR_POWER: Reason = Reason::blocked(
    NODE_READY.name,
    "Delete the NodeFence, or set both spec.force and spec.power: Always to power the node off.",
);
pub const OWN_NODE: Reason = Reason::progress(
    "OwnNode",
    "Ends when a replica on another node leads. Run two replicas, or delete Holdkeeper's pod.",
);
pub const AWAITING_DETACH: Reason = Reason::progress(
    "AwaitingDetach",
    "Ends when the node's pods are gone, and their volumes have detached.",
);
pub const POWERING_ON: Reason = Reason::progress("PoweringOn", "Ends when the BMC reports On.");
pub const POWER_ON_FAILED: Reason =
    Reason::warning("PowerOnFailed", "Power the machine on; Holdkeeper retries.");
pub const LEFT_OFF: Reason = Reason::note(
    AWAITING_REBOOT.name,
    "Power the machine on once it is repaired, or set spec.confirmRelease.",
);
pub const AWAITING_BOOT: Reason = Reason::note(
    AWAITING_REBOOT.name,
    "Ends when the node is Ready with a new boot ID. If it does not boot, look at its console.",
);

// A FenceRemediation.
pub const FENCING: Reason =
    Reason::progress("Fencing", "Ends when the node is fenced and tainted.");
pub const READY_NOT_REMEDIATED: Reason = Reason::blocked(
    NODE_READY.name,
    "Give the NodeHealthCheck another remediator for nodes that are Ready.",
);
pub const NO_NODE_TO_REMEDIATE: Reason =
    Reason::blocked(NODE_NOT_FOUND.name, "Delete the FenceRemediation.");
pub const REMEDIATION_ENDED: Reason = Reason::warning(
    "RemediationEnded",
    "If the node is still dead and no other remediator is at work, run `holdkeeper fence node` with its name.",
);

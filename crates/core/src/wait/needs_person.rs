//! The one place that decides whether a wait needs a person.
//!
//! It uses only the fields of a stored wait, so the command line and the metrics agree, whichever
//! release wrote the status.

use jiff::Timestamp;

use super::{Severity, Wait};
use crate::TimeSpan;

/// How long a step that has no deadline of its own may take.
const DEFAULT_TIMEOUT: TimeSpan = TimeSpan::from_secs(3600);
/// How long after a deadline the controller may take to record what follows.
const DEADLINE_GRACE: TimeSpan = TimeSpan::from_secs(60);

/// Reasons that only inform: no requested work is delayed.
const INFORMATIONAL: &[&str] = &[
    "AwaitingMount",
    "DeletedClaim",
    "NothingToVerify",
    "ReleaseUnverified",
    "UnownedBackups",
    "Unverified",
    "WatcherExcluded",
];
/// Reasons for waiting behind other work of Holdkeeper's. If that work is stuck, its own wait needs
/// a person.
const QUEUED: &[&str] = &[
    "AddressBeingReleased",
    "AwaitingBackup",
    "AwaitingCanary",
    "AwaitingHook",
    "AwaitingReplica",
    "AwaitingZone",
    "BudgetFull",
    "LedgerFull",
    "TemplateAwaitsClaims",
];
/// Reasons that the controller itself reports as stalled, after a time that the user sets.
const WITH_STALL_TIMEOUT: &[&str] = &[
    "AwaitingSample",
    "Modifying",
    "Resizing",
    "Settling",
    "Updating",
];
/// Reasons that last until a person changes a flag or a spec, whatever their severity.
const SWITCHED_OFF: &[&str] = &["DryRun", "Suspended"];

impl Wait {
    /// Whether a person must act. That is so unless the wait is known to end by itself and is not
    /// overdue.
    pub fn needs_person(&self, now: Timestamp) -> bool {
        let is_among = |reasons: &[&str]| reasons.contains(&self.reason.as_str());
        if self.severity.needs_person() || is_among(SWITCHED_OFF) {
            true
        } else if is_among(INFORMATIONAL) {
            false
        } else if let Some(deadline) = self.deadline {
            now > DEADLINE_GRACE.after(deadline)
        } else if is_among(QUEUED) || is_among(WITH_STALL_TIMEOUT) {
            false
        } else {
            let is_overdue = self
                .since
                .is_some_and(|since| now > DEFAULT_TIMEOUT.after(since));
            self.severity != Severity::Progress || is_overdue
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wait_needs_a_person_unless_it_is_known_to_end_and_is_not_overdue() {
        let at = |second| Timestamp::from_second(second).unwrap();
        // Each began at second 0. The last column is the first second at which a person is needed.
        for (reason, severity, deadline, needed) in [
            ("DrainTimedOut", "Blocked", Some(9000), Some(0)),
            ("Unverified", "Warning", None, Some(0)),
            ("Unverified", "Note", None, None),
            ("DryRun", "Progress", None, Some(0)),
            ("Suspended", "Note", None, Some(0)),
            ("AwaitingReboot", "Note", None, Some(0)),
            ("AwaitingReboot", "Note", Some(900), Some(961)),
            ("WindowClosed", "Note", Some(90_000), Some(90_061)),
            ("ClaimUnbound", "Progress", None, Some(3601)),
            ("BudgetFull", "Progress", None, None),
            ("BudgetFull", "Progress", Some(600), Some(661)),
            ("Updating", "Progress", None, None),
            ("FromALaterRelease", "Note", None, Some(0)),
        ] {
            let wait: Wait = serde_json::from_value(json!({
                "subject": {"kind": "Node", "name": "a"}, "message": "", "since": at(0),
                "reason": reason, "severity": severity, "deadline": deadline.map(at),
            }))
            .unwrap();
            let first = (0..100_000).find(|second| wait.needs_person(at(*second)));
            assert_eq!(first, needed, "{reason}, {severity}");
        }
    }
}

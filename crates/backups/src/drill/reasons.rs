//! Every reason for which a drill waits. None makes its schedule unready, since backups go on.

use holdkeeper_api::Reason;

pub const FAILED: Reason = Reason::warning(
    "VerificationFailed",
    "Restore the run as a clone to see what is wrong. The next drill that passes clears this.",
);
pub const DISABLED: Reason = Reason::warning(
    "RestoreDisabled",
    "Turn the flag backups.restore on, or remove verify.",
);
pub const INVALID: Reason = Reason::warning("InvalidVerify", "Correct the field.");
pub const BLOCKED: Reason = Reason::warning(
    "VerificationBlocked",
    "Remove the cause; Holdkeeper retries.",
);
pub const RUNNING: Reason = Reason::note("Verifying", "Ends when the drill has passed or failed.");
pub const NO_RUN: Reason = Reason::note("NothingToVerify", "Ends when a run is complete.");
pub const CLEANING: Reason = Reason::note(
    "DeletingCopies",
    "Ends when no pod uses the drill's copies.",
);

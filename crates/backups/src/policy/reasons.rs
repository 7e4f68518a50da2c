//! The reasons for which only a policy waits.

use holdkeeper_api::Reason;

pub const NAME_TAKEN: Reason = Reason::blocked(
    "ScheduleNameTaken",
    "Delete that schedule, which keeps its backups, or take its namespace out of the selection.",
);
pub const PENDING: Reason = Reason::progress(
    "SchedulesPending",
    "Ends when every schedule follows the policy.",
);
pub const AWAITING_RUN: Reason = Reason::progress(
    "AwaitingRun",
    "Ends when the run does, by its runTimeout at the latest.",
);

//! Hooks: commands that hold a pod still while its snapshots are cut.
//!
//! ```text
//! record the hold ─► before ─► create the snapshots as Pending ─► all are cut ─► after ─► mark them
//!      apply         └──────────────────── one task, in `hold.rs` ───────────────────┘     apply
//! ```
//!
//! The commands come from the pod's annotations, never from the schedule. They run under `guard.sh`,
//! which thaws the pod by its own timer if Holdkeeper is gone. A snapshot is marked as consistent
//! only if the guard says that the release came before that timer, so no clocks are compared.
//!
//! A hold is never resumed. One that is on record with no task has failed, and `thaw.rs` runs its
//! `after` commands once more. `plan/holds.rs` decides, and `apply/holds.rs` starts the tasks.

mod annotations;
mod cuts;
mod guard;
mod hold;
mod hooked_pod;
mod live_pod;
pub mod metrics;
mod pod_hold;
mod problem;
pub mod reasons;
mod record;
mod stream;
mod tasks;
mod thaw;
mod units;

pub use self::hold::HoldJob;
pub use self::hooked_pod::HookedPod;
pub use self::live_pod::LivePod;
pub use self::problem::Problem;
pub use self::record::{Failure, Finding, Hold, HoldRecord, HoldStage, RunId, held_pods};
pub use self::tasks::{HoldReport, HoldTasks, Reservation, TaskState};
pub use self::thaw::ThawJob;
pub use self::units::{Mounts, units};

//! The controller of VolumeRestores.
//!
//! ```text
//! choose a run ─┬─► create the claims from its snapshots                                (a clone)
//!               └─► stage ─► journal ─► retain ─► stop ─► reserve ─► swap ─► start ─► keep
//!                               └────── can roll back ───────┘         └─ only forward ─┘
//! ```
//!
//! Staging makes the new volumes under scratch claims, while the pods run. A swap then moves
//! PersistentVolumes between claims, and copies no data. An undo is the same swap with the kept
//! volumes coming in.
//!
//! A PersistentVolume is patched only if a record in the controller's namespace names it, and it
//! enters a record only while a live read shows it bound to a claim of the restore's namespace.

mod apply;
mod choice;
mod controller;
mod journal;
mod kept;
mod live;
mod metrics;
mod new_claims;
mod observe;
mod observed;
mod open_swap;
mod plan;
mod reasons;
mod record;
pub mod rights;
mod step;

pub use self::choice::{Chosen, Sets, choose};
pub use self::controller::Restores;
pub use self::metrics::KEPT_BYTES;
pub use self::open_swap::OpenSwap;
pub use self::reasons::{RESTORE_DISABLED, UNDO_EXPIRED};

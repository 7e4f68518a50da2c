//! The changes that a planner asks for.

use std::fmt;

use crate::{Key, Target};

/// Whether a step starts work or finishes it. That decides whether it runs while its controller is
/// off, waiting or in a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It starts something, or lifts a fence. Only an active controller takes it.
    Start,
    /// It completes work whose intent is already recorded, and which must not be left half done.
    Finish,
}

/// One change to the cluster. It prints as a verb phrase, such as `grow to 20Gi`.
///
/// A step must be safe to repeat, and to take on a stale view.
pub trait Step: fmt::Display + Send + Sync {
    /// The object that the step is about. If a step fails, later ones with its subject are skipped
    /// and all others go on.
    fn subject(&self) -> Target;

    /// The key of the report that gets the wait if the step is refused or held back; by default the
    /// plan's first. Without a report, an Event is recorded on the subject.
    fn reported_on(&self) -> Option<&Key> {
        None
    }

    /// Whether the step starts work or finishes it.
    fn effect(&self) -> Effect {
        Effect::Start
    }
}

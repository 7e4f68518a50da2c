//! What a planner decides.

use jiff::Timestamp;

use crate::{Event, Report};

/// What a planner returns for one reconcile.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan<S> {
    /// Changes to make, in order.
    pub steps: Vec<S>,
    /// The status of each resource that the decision is about.
    pub reports: Vec<Report>,
    /// Events about objects that have no status of ours. Each is recorded once for as long as
    /// consecutive reconciles repeat it.
    pub notices: Vec<Event>,
    /// When to reconcile again even if nothing changes.
    pub wake: Option<Timestamp>,
}

impl<S> Plan<S> {
    /// Reconciles again at `time` at the latest.
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }
}

impl<S> Default for Plan<S> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            reports: Vec::new(),
            notices: Vec::new(),
            wake: None,
        }
    }
}

impl<S> From<Report> for Plan<S> {
    fn from(report: Report) -> Self {
        Self {
            reports: vec![report],
            ..Self::default()
        }
    }
}

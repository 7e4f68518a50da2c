//! Looks up a BackupSchedule's runs and requests in its status.

use jiff::Timestamp;

use super::{BackupSchedule, Outcome, Part, PartState, Run, keys};
use crate::Text;

/// The state of a request for a run on demand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestState<'a> {
    /// The token is in the annotation, and its run has not started.
    Waiting,
    /// Its run is under way.
    Running(&'a Run),
    /// Its run has finished.
    Finished(&'a Outcome),
}

impl BackupSchedule {
    /// The state of the request with this token; `None` if it was replaced, or the status no longer
    /// lists it.
    pub fn request(&self, token: &str) -> Option<RequestState<'_>> {
        let details = &self.status.details;
        let answers = |request: &Option<Text>| request.as_deref() == Some(token);
        let running = details.runs.iter().find(|run| answers(&run.request));
        let finished = details.requests.iter().find(|run| answers(&run.request));
        running
            .map(RequestState::Running)
            .or(finished.map(RequestState::Finished))
            .or((self.requested() == Some(token)).then_some(RequestState::Waiting))
    }

    /// The token of a request whose run has not started.
    ///
    /// A caller that needs a new run waits for this token if there is one. Otherwise it writes its
    /// own to [`keys::RUN_REQUESTED`], on condition of the version. So no request is overwritten.
    pub fn waiting_request(&self) -> Option<&str> {
        self.requested()
            .filter(|token| self.request(token) == Some(RequestState::Waiting))
    }

    /// The backups that are recorded but whose data may not have been captured yet.
    pub fn being_cut(&self) -> impl Iterator<Item = (&Run, &Part)> {
        let runs = self.status.details.runs.iter();
        runs.flat_map(|run| run.parts.iter().map(move |part| (run, part)))
            .filter(|(_, part)| part.state != PartState::Cut)
    }

    /// When a run counts as failed.
    pub fn deadline_of(&self, run: &Run) -> Timestamp {
        self.spec.run_timeout.after(run.started)
    }

    fn requested(&self) -> Option<&str> {
        let token = self.meta.annotations.get(keys::RUN_REQUESTED)?.trim();
        (!token.is_empty()).then_some(token)
    }
}

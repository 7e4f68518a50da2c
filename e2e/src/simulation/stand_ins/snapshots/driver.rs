//! The driver's end of the sidecar's calls: the faults that a scenario has set, and then the backend.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::object::Object;
use crate::simulation::ledger::{Ledger, StoredSnapshot};
use crate::simulation::{Backend, Failure};

/// The pause after an error. The real one doubles from a second to five minutes.
const BACK_OFF: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
pub(super) enum Fault {
    CutFails(String),
    CutTimesOut,
    CutHangs,
    CutTakes(Duration),
    StaysUnready,
    DeletionFails,
    DeletionHangs,
}

/// By the name of a claim, or `*`.
#[derive(Clone, Default)]
pub(super) struct Faults(Arc<Mutex<HashMap<String, Fault>>>);

impl Faults {
    pub(super) fn set(&self, claim: &str, fault: Fault) {
        self.0.lock().insert(claim.to_owned(), fault);
    }

    pub(super) fn clear(&self, claim: &str) {
        self.0.lock().remove(claim);
    }

    fn of(&self, claims: &[&str]) -> Vec<Fault> {
        let faults = self.0.lock();
        let names = claims.iter().chain(&["*"]);
        names
            .filter_map(|name| faults.get(*name).cloned())
            .collect()
    }
}

#[derive(Clone)]
pub(super) enum Answer {
    /// The call is under way, or waits to be tried again.
    Pending,
    Done(Timestamp),
    /// Nothing was done.
    Failed(String),
    /// Something may have been done.
    TimedOut,
}

enum Call {
    Running(JoinHandle<Answer>),
    Answered(Answer, Instant),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Verb {
    Cut,
    Delete,
}

pub(super) struct Driver {
    backend: Arc<Ledger>,
    faults: Faults,
    /// By the content's UID.
    calls: HashMap<(Verb, String), Call>,
}

impl Driver {
    pub(super) fn new(backend: Arc<Ledger>, faults: Faults) -> Self {
        Self {
            backend,
            faults,
            calls: HashMap::new(),
        }
    }

    /// Cuts `content`, which is of the volumes of `claims`.
    pub(super) fn cut(
        &mut self,
        content: &Value,
        claims: &[&str],
        work: impl FnOnce(&dyn Backend) -> Result<(), Failure> + Send + 'static,
    ) -> Answer {
        let forced = self
            .faults
            .of(claims)
            .into_iter()
            .find_map(|fault| match fault {
                Fault::CutFails(message) => Some(Answer::Failed(message)),
                Fault::CutTimesOut => Some(Answer::TimedOut),
                Fault::CutHangs => Some(Answer::Pending),
                _ => None,
            });
        let faults = self.faults.of(claims);
        self.call(Verb::Cut, content, forced, move |backend| {
            for fault in faults {
                if let Fault::CutTakes(duration) = fault {
                    thread::sleep(duration);
                }
            }
            work(backend)
        })
    }

    pub(super) fn delete(
        &mut self,
        content: &Value,
        claims: &[&str],
        work: impl FnOnce(&dyn Backend) -> Result<(), Failure> + Send + 'static,
    ) -> Answer {
        let forced = self
            .faults
            .of(claims)
            .into_iter()
            .find_map(|fault| match fault {
                Fault::DeletionFails => Some(Answer::Failed("the snapshot is busy".to_owned())),
                Fault::DeletionHangs => Some(Answer::Pending),
                _ => None,
            });
        self.call(Verb::Delete, content, forced, work)
    }

    /// What `ListSnapshots` says of a handle.
    pub(super) fn find(&self, handle: &str) -> Option<StoredSnapshot> {
        self.backend.snapshot(handle)
    }

    /// Whether a snapshot of the claim can be used once it is cut.
    pub(super) fn is_ready(&self, claim: &str) -> bool {
        !self.faults.of(&[claim]).contains(&Fault::StaysUnready)
    }

    /// Whether [`Self::cut`] would make a new call.
    pub(super) fn is_cut_due(&self, content: &Value) -> bool {
        !self
            .calls
            .contains_key(&(Verb::Cut, content.uid().to_owned()))
    }

    /// Each call has a thread, since a real backend takes seconds. A success is given again for ever,
    /// as CSI's calls are idempotent.
    fn call(
        &mut self,
        verb: Verb,
        content: &Value,
        forced: Option<Answer>,
        work: impl FnOnce(&dyn Backend) -> Result<(), Failure> + Send + 'static,
    ) -> Answer {
        let key = (verb, content.uid().to_owned());
        let call = match (self.calls.remove(&key), forced) {
            (Some(Call::Running(thread)), _) if thread.is_finished() => Call::Answered(
                thread.join().expect("the backend does not panic"),
                Instant::now(),
            ),
            (Some(Call::Answered(Answer::Failed(_) | Answer::TimedOut, at)), _)
                if at.elapsed() > BACK_OFF =>
            {
                return Answer::Pending;
            }
            (Some(call), _) => call,
            (None, Some(Answer::Pending)) => return Answer::Pending,
            (None, Some(answer)) => Call::Answered(answer, Instant::now()),
            (None, None) => {
                let backend = self.backend.clone();
                Call::Running(thread::spawn(move || {
                    work(&*backend).map_or_else(Answer::Failed, |()| Answer::Done(Timestamp::now()))
                }))
            }
        };
        let answer = match &call {
            Call::Running(_) => Answer::Pending,
            Call::Answered(answer, _) => answer.clone(),
        };
        self.calls.insert(key, call);
        answer
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        for (_, call) in self.calls.drain() {
            if let Call::Running(thread) = call {
                let _ = thread.join();
            }
        }
    }
}

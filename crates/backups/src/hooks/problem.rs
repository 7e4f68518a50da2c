//! What went wrong with a pod's hook.

use holdkeeper_api::k8s::Pod;
use holdkeeper_api::{Key, Text, View, Wait, truncate};
use holdkeeper_runtime::{Error, Reader};
use serde::{Deserialize, Serialize};

use super::reasons;

/// Keeps the record small, whatever a pod's annotations hold.
const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub cause: Cause,
    pub pod: Text,
    /// It never has a command's words or output, since a schedule has other readers than a pod.
    pub message: String,
    /// The hook has Velero's `on-error: Continue`.
    #[serde(skip)]
    pub is_tolerated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Forbidden,
    Invalid,
    Missing,
    Failed,
    Expired,
    AfterFailed,
    Unguarded,
}

impl Cause {
    pub fn in_pod(self, pod: &str, message: impl Into<String>) -> Problem {
        Problem {
            cause: self,
            pod: pod.into(),
            message: truncate(message.into(), MAX_MESSAGE_BYTES),
            is_tolerated: false,
        }
    }
}

impl Problem {
    /// A request to read `pod`, or to exec in it, has failed.
    pub fn of_request(pod: &Key, error: &Error, live: &Reader) -> Self {
        let message = match error.api() {
            Some(error) if error.code == 403 => {
                let (namespace, own) = (&pod.namespace, live.own_namespace());
                let message = format!(
                    "Holdkeeper may not exec here; run: kubectl -n {namespace} create rolebinding holdkeeper-hooks --clusterrole=holdkeeper-hooks --serviceaccount={own}:holdkeeper"
                );
                return Cause::Forbidden.in_pod(&pod.name, message);
            }
            // The server's message may quote the URL, which has the command.
            Some(error) => format!("the API server answered {} {}", error.code, error.reason),
            None => error.to_string(),
        };
        Cause::Failed.in_pod(&pod.name, message.trim_end())
    }

    /// The hold is on record, and no task has it.
    pub fn of_lost_hold(pod: &str) -> Self {
        Cause::Failed.in_pod(pod, "Holdkeeper stopped or lost its Lease during the hold")
    }

    pub fn tolerated(self, is_tolerated: bool) -> Self {
        Self {
            is_tolerated,
            ..self
        }
    }

    /// `schedule` gives the namespace.
    pub fn wait(&self, schedule: &Key) -> Wait {
        let reason = match self.cause {
            Cause::Forbidden => reasons::FORBIDDEN,
            Cause::Invalid => reasons::INVALID,
            Cause::Missing => reasons::MISSING,
            Cause::Failed => reasons::FAILED,
            Cause::Expired => reasons::EXPIRED,
            Cause::AfterFailed => reasons::AFTER_FAILED,
            Cause::Unguarded => reasons::UNGUARDED,
        };
        let pod = Pod::KIND.object(&schedule.sibling(self.pod.clone()));
        reason.wait(pod, self.message.clone())
    }
}

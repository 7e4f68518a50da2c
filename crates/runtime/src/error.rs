//! Why a request or a step failed.

use holdkeeper_api::{Kind, Reason, Text, Wait, k8s, truncate};
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Why a request, an observation or a step failed. The key is retried with backoff.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered with an error.
    #[error(transparent)]
    Api(Box<ApiError>),
    /// No answer arrived. A write may have been carried out all the same.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    /// The answer cannot be decoded.
    #[error("cannot decode {kind}: {cause}")]
    Decode {
        /// The kind's name.
        kind: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// This process does not hold the Lease, so the write was not sent.
    #[error("this replica does not lead")]
    NotLeader,
    /// A live read differs from what the planner saw. The key is planned again, and nothing is reported.
    #[error("the cluster changed since the step was planned")]
    Stale,
    /// The step cannot be taken yet. The wait goes into the resource's status.
    #[error(transparent)]
    Wait(#[from] Wait),
}

impl Error {
    /// Converts what kube returned for a request about `kind`.
    pub(crate) fn from_kube(kind: &Kind, error: kube::Error) -> Self {
        match error {
            // Our middleware's errors come back through kube.
            kube::Error::Service(error) => error
                .downcast()
                .map_or_else(|error| unanswered(&*error), |error| *error),
            kube::Error::Api(status) => ApiError::from_status(*status).into(),
            kube::Error::BuildRequest(error) => {
                ApiError::new(400, error.to_string().as_bytes()).into()
            }
            kube::Error::SerdeError(error) => undecodable(kind, &error),
            error => unanswered(&error),
        }
    }

    /// The server's answer, if it gave one.
    pub fn api(&self) -> Option<&ApiError> {
        match self {
            Self::Api(error) => Some(error),
            _ => None,
        }
    }

    /// The HTTP status, if the server gave one.
    pub fn code(&self) -> Option<u16> {
        self.api().map(|error| error.code)
    }

    /// Whether the kind is served, and the named object (or its namespace) does not exist.
    pub fn is_not_found(&self) -> bool {
        self.api().is_some_and(|error| {
            error.code == 404 && error.details.as_ref().is_some_and(|it| !it.name.is_empty())
        })
    }

    /// Whether the server does not know the kind at all.
    pub fn is_kind_missing(&self) -> bool {
        self.code() == Some(404) && !self.is_not_found()
    }

    /// Whether a ResourceQuota refused the request. The Status has no cause for that, only a message.
    pub fn is_quota_exceeded(&self) -> bool {
        self.api()
            .is_some_and(|error| error.code == 403 && error.message.contains("exceeded quota"))
    }

    /// Whether the same request would be refused again, until a person changes something. Such an
    /// error is about one object, so a request for another may succeed.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Wait(wait) => wait.is(&Reason::REFUSED),
            _ => matches!(self.code(), Some(400 | 403 | 422)) && !self.is_stale(),
        }
    }

    /// Whether a create met an object of the same name.
    pub fn is_already_exists(&self) -> bool {
        self.api()
            .is_some_and(|error| error.reason == "AlreadyExists")
    }

    /// Turns AlreadyExists into [`Self::Stale`]. For a create under a derived name, where it means
    /// that the cache does not show the object yet.
    pub fn stale_if_exists(self) -> Self {
        if self.is_already_exists() {
            Self::Stale
        } else {
            self
        }
    }

    /// Whether the object was changed, deleted or replaced after it was seen.
    pub fn is_stale(&self) -> bool {
        let Some(error) = self.api() else {
            return matches!(self, Self::Stale);
        };
        match error.code {
            404 => {
                self.is_not_found()
                    && error
                        .details
                        .as_ref()
                        .is_some_and(|it| it.kind != "namespaces")
            }
            409 => !self.is_already_exists(),
            // How a patch fails its UID precondition.
            422 => error.causes().any(|cause| cause.field == "metadata.uid"),
            _ => false,
        }
    }
}

/// An error response from the API server.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
pub struct ApiError {
    /// The HTTP status.
    pub code: u16,
    /// The machine-readable cause, such as `Forbidden`.
    pub reason: Text,
    /// The server's explanation.
    pub message: String,
    details: Option<StatusDetails>,
}

impl ApiError {
    /// Reads a failed response, whose body need not be a Status.
    pub(crate) fn new(code: u16, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        if status.message.is_empty() {
            let text = String::from_utf8_lossy(body);
            status.message = truncate(format!("HTTP {code}: {}", text.trim()), 256);
        }
        Self::from_status(status.with_code(code))
    }

    pub(crate) fn from_status(status: Status) -> Self {
        Self {
            code: status.code,
            reason: status.reason.into(),
            message: status.message,
            details: status.details,
        }
    }

    /// Whether a PodDisruptionBudget refused an eviction.
    pub fn is_disruption_budget(&self) -> bool {
        self.has_cause("DisruptionBudget")
    }

    /// Whether a create or an eviction was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    fn has_cause(&self, reason: &str) -> bool {
        self.causes().any(|cause| cause.reason == reason)
    }

    fn causes(&self) -> impl Iterator<Item = &StatusCause> {
        self.details.iter().flat_map(|details| &details.causes)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Api(Box::new(error))
    }
}

/// Decodes JSON that came from an object of `kind`.
pub(crate) fn decode<T: DeserializeOwned>(kind: &Kind, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| undecodable(kind, &error))
}

pub(crate) fn unanswered(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Unanswered(root_cause(error))
}

/// The innermost cause, which is the one that a person can act on.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

fn undecodable(kind: &Kind, error: &serde_json::Error) -> Error {
    let cause = if *kind == k8s::SECRET {
        // serde quotes the offending value.
        "its contents have an unexpected form".to_owned()
    } else {
        // The line and column change with unrelated fields, which would cause status writes.
        let text = error.to_string();
        text.rsplit_once(" at line ")
            .map_or(text.as_str(), |(cause, _)| cause)
            .to_owned()
    };
    Error::Decode {
        kind: kind.name,
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(code: u16, body: &str) -> Error {
        ApiError::new(code, body.as_bytes()).into()
    }

    #[test]
    fn a_missing_kind_does_not_pass_for_a_missing_object() {
        let kind = error(404, "404 page not found\n");
        assert!(kind.is_kind_missing() && !kind.is_not_found() && !kind.is_stale());
        let object = error(
            404,
            r#"{"message": "m", "details": {"name": "a", "kind": "pods"}}"#,
        );
        assert!(!object.is_kind_missing() && object.is_not_found() && object.is_stale());
    }

    #[test]
    fn a_secret_is_never_quoted() {
        let error = decode::<u32>(&k8s::SECRET, br#""hunter2""#).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

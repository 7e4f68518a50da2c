//! The errors of Ceph's commands.

use holdkeeper_api::fencing::Storage;
use holdkeeper_api::{ObjectRef, Wait};

use crate::reasons;

/// Why a Ceph command failed. The text holds no secret, and is the same for the same cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CephError {
    #[error("the program `{0}` is not on PATH")]
    NoProgram(&'static str),
    #[error("{0}")]
    NoAccess(String),
    #[error("`{operation}` was denied: the key is wrong or lacks the caps")]
    Denied { operation: String },
    #[error("`{operation}` failed: {cause}")]
    Failed { operation: String, cause: String },
}

impl CephError {
    pub fn wait(&self, subject: ObjectRef, storage: &Storage) -> Wait {
        let reason = match self {
            Self::NoProgram(_) => reasons::NO_BACKEND,
            Self::NoAccess(_) => reasons::NO_CREDENTIALS,
            Self::Denied { .. } | Self::Failed { .. } => reasons::CEPH_FAILED,
        };
        reason.wait(subject, format!("{storage}: {self}"))
    }
}

//! What a snapshot's hooks achieved.

use holdkeeper_api::backups::{Backup, OnHookError, keys};

/// The value of [`keys::CONSISTENCY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    /// It was created under a hold whose result is not known yet.
    Pending,
    /// It was cut while every hold was in force.
    Application,
    /// No hook ran, or one failed under `onError: Continue`.
    Crash,
    Failed,
}

impl Consistency {
    /// `None` if its schedule ran no hooks. An unknown value is read as `Failed`.
    pub fn of(backup: &Backup) -> Option<Self> {
        let text = backup.meta.annotations.get(keys::CONSISTENCY)?;
        let mut known = [Self::Pending, Self::Application, Self::Crash].into_iter();
        Some(known.find(|it| it.as_str() == text).unwrap_or(Self::Failed))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Application => "Application",
            Self::Crash => "Crash",
            Self::Failed => "Failed",
        }
    }

    /// What a snapshot gets if its hold has failed.
    pub fn after_failure(on_error: OnHookError) -> Self {
        if on_error == OnHookError::Continue {
            Self::Crash
        } else {
            Self::Failed
        }
    }
}

//! [`Wait`]: why something has not happened yet, and what would let it.

mod needs_person;

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ObjectRef, Text, truncate};

/// Keeps a full list of waits far below etcd's limit on an object's size.
const MAX_MESSAGE_BYTES: usize = 768;

/// What a wait means for its resource.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    /// Stuck until a person acts. The resource is not Ready, and Stalled.
    Blocked,
    /// Under way, and ends by itself. The resource is not Ready, and Reconciling.
    Progress,
    /// A person should know, but the resource stays Ready.
    Warning,
    /// Part of normal work. The resource stays Ready.
    Note,
}

impl Severity {
    /// Whether a wait with this severity always needs a person. See [`Wait::needs_person`].
    pub fn needs_person(self) -> bool {
        matches!(self, Self::Blocked | Self::Warning)
    }
}

/// One cause of waiting. Reasons are constants, so the metric label that holds them has a bounded
/// set of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    /// The word in conditions, Events and metrics, in `UpperCamelCase`.
    pub name: &'static str,
    /// What it means for the resource.
    pub severity: Severity,
    /// What would end the wait.
    pub remedy: &'static str,
}

impl Reason {
    /// The controller is in a dry run, and held a step back.
    pub const DRY_RUN: Self = Self::progress("DryRun", "Turn the controller's dry-run flag off.");
    /// A flag that governs the work has a bad value, and never had a good one.
    pub const FLAG_REFUSED: Self = Self::blocked(
        "FlagRefused",
        "Correct the value in the ConfigMap holdkeeper.",
    );
    /// A foreign kind is not installed.
    pub const KIND_MISSING: Self =
        Self::blocked("KindMissing", "Install the CustomResourceDefinition.");
    /// Holdkeeper may not watch a kind.
    pub const KIND_FORBIDDEN: Self = Self::blocked(
        "KindForbidden",
        "Allow Holdkeeper's ServiceAccount to list and watch the kind.",
    );
    /// The first list of a kind has not finished.
    pub const KIND_SYNCING: Self = Self::progress(
        "KindSyncing",
        "Ends when the API server has answered the list.",
    );
    /// An object that the decision depends on cannot be decoded.
    pub const UNREADABLE: Self = Self::blocked("ObjectUnreadable", "Correct or delete the object.");
    /// The API server refused a request.
    pub const REFUSED: Self = Self::blocked(
        "RequestRefused",
        "Remove the cause that the API server names; Holdkeeper retries.",
    );

    /// The API server failed a request, or asked for a pause.
    pub const RETRYING: Self = Self::progress("Retrying", "Ends when the API server recovers.");

    /// A reason with [`Severity::Blocked`].
    pub const fn blocked(name: &'static str, remedy: &'static str) -> Self {
        Self {
            name,
            severity: Severity::Blocked,
            remedy,
        }
    }

    /// A reason with [`Severity::Progress`].
    pub const fn progress(name: &'static str, remedy: &'static str) -> Self {
        Self {
            name,
            severity: Severity::Progress,
            remedy,
        }
    }

    /// A reason with [`Severity::Warning`].
    pub const fn warning(name: &'static str, remedy: &'static str) -> Self {
        Self {
            name,
            severity: Severity::Warning,
            remedy,
        }
    }

    /// A reason with [`Severity::Note`].
    pub const fn note(name: &'static str, remedy: &'static str) -> Self {
        Self {
            name,
            severity: Severity::Note,
            remedy,
        }
    }

    /// Creates a wait of `subject` for this reason.
    ///
    /// The message must not change with time, or the status would be written on every reconcile.
    pub fn wait(&self, subject: ObjectRef, message: impl Into<String>) -> Wait {
        Wait(Box::new(WaitFields {
            subject,
            reason: Text::new_static(self.name),
            severity: self.severity,
            message: truncate(message.into(), MAX_MESSAGE_BYTES),
            remedy: Text::new_static(self.remedy),
            blocker: None,
            since: None,
            deadline: None,
        }))
    }
}

/// Something that has not happened yet, and why.
//
// Boxed, because it is the error type of many functions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Wait(Box<WaitFields>);

/// Something that has not happened yet, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WaitFields {
    /// The object that waits.
    pub subject: ObjectRef,
    /// The cause, in one word.
    pub reason: Text,
    /// Blocked needs a person and Progress ends by itself; either keeps the resource from being
    /// Ready. Warning and Note do not.
    pub severity: Severity,
    /// The cause, for people.
    pub message: String,
    /// What would end the wait.
    #[serde(default)]
    pub remedy: Text,
    /// The object in the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocker: Option<ObjectRef>,
    /// When the wait was first recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// When the wait ends at the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

impl Wait {
    /// Sets [`WaitFields::blocker`], the object that the subject waits for.
    pub fn behind(mut self, blocker: ObjectRef) -> Self {
        self.0.blocker = Some(blocker);
        self
    }

    /// Sets [`WaitFields::deadline`].
    pub fn until(mut self, deadline: Timestamp) -> Self {
        self.0.deadline = Some(deadline);
        self
    }

    /// Makes `subject` the wait's subject. The former subject becomes the blocker, unless it is the
    /// same object or there is a blocker already.
    pub fn holding_up(mut self, subject: ObjectRef) -> Self {
        let former = std::mem::replace(&mut self.0.subject, subject);
        if former != self.subject {
            self.0.blocker.get_or_insert(former);
        }
        self
    }

    /// Adds a clause to the message. If both do not fit, the message is cut and not the clause.
    pub fn adding(mut self, clause: &str) -> Self {
        let clause = truncate(format!("; {clause}"), MAX_MESSAGE_BYTES * 3 / 4);
        let message = std::mem::take(&mut self.0.message);
        self.0.message = truncate(message, MAX_MESSAGE_BYTES - clause.len()) + &clause;
        self
    }

    /// Whether the wait has this reason.
    pub fn is(&self, reason: &Reason) -> bool {
        self.reason == reason.name
    }

    /// The message as it is shown under `object`: with its subject, unless that is `object`.
    pub fn shown_under(&self, object: &ObjectRef) -> String {
        if self.subject == *object {
            self.message.clone()
        } else {
            self.to_string()
        }
    }

    /// Sets [`WaitFields::since`]. The runtime calls this; a planner must not.
    pub fn set_since(&mut self, since: Timestamp) {
        self.0.since = Some(since);
    }
}

impl std::ops::Deref for Wait {
    type Target = WaitFields;

    fn deref(&self) -> &WaitFields {
        &self.0
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.message)
    }
}

impl std::error::Error for Wait {}

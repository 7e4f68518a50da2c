//! The steps of a restore. Each is one conditional write, after the live checks that it needs.

use std::fmt;

use holdkeeper_api::backups::{VolumeRestore, VolumeRestoreDetails};
use holdkeeper_api::{Effect, Key, Kind, Reason, Target, Text, Uid, Version, View};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Step {
    /// For a creation, only the kind and the key are set.
    pub subject: Target,
    pub action: Action,
    /// The step is taken only if all of these hold.
    pub checks: Vec<Check>,
    /// The reason of the wait if the API server refuses the step, or a dry run among its checks.
    pub if_refused: Option<Reason>,
    effect: Effect,
    /// A verb phrase.
    summary: String,
}

#[derive(Clone, Debug)]
pub enum Action {
    Create(Value),
    Patch(Value),
    /// A patch as [`SCALER`].
    Scale(Value),
    Delete,
    Status(Box<(VolumeRestore, VolumeRestoreDetails)>),
}

/// The field manager that stops and starts a StatefulSet, and is used for nothing else.
pub const SCALER: &str = "holdkeeper-restore";

/// A live check of something that the cache may show wrongly.
#[derive(Clone, Debug)]
pub enum Check {
    /// The object still has this UID and version.
    Unchanged(Target),
    /// The snapshot can be restored from.
    SnapshotReady(Key, Uid),
    /// The claim with this UID no longer exists.
    ClaimGone(Key, Uid),
    /// The claim is bound to another volume than this.
    SuccessorBound(Key, Text),
    /// No pod of the namespace names one of these claims.
    Unused(Text, Vec<Text>),
    /// Admission would accept this later step.
    Admitted(Box<Step>),
}

impl Step {
    pub fn create(kind: Kind, key: Key, manifest: Value, summary: impl Into<String>) -> Self {
        let subject = Target {
            kind,
            key,
            uid: Uid::default(),
            version: Version::default(),
        };
        Self::new(subject, Action::Create(manifest), summary)
    }

    pub fn patch(object: &impl View, patch: Value, summary: impl Into<String>) -> Self {
        Self::new(object.target(), Action::Patch(patch), summary)
    }

    pub fn delete(object: &impl View, summary: impl Into<String>) -> Self {
        Self::new(object.target(), Action::Delete, summary)
    }

    /// Records `details` before anything is done on their account.
    pub fn record(
        restore: &VolumeRestore,
        details: VolumeRestoreDetails,
        summary: impl Into<String>,
    ) -> Self {
        let action = Action::Status(Box::new((restore.clone(), details)));
        Self::new(restore.target(), action, summary)
    }

    /// A step that finishes recorded work, unless [`Self::starting`] says otherwise.
    pub fn new(subject: Target, action: Action, summary: impl Into<String>) -> Self {
        Self {
            subject,
            action,
            checks: Vec::new(),
            if_refused: None,
            effect: Effect::Finish,
            summary: summary.into(),
        }
    }

    /// Only an active controller takes the step.
    pub fn starting(self) -> Self {
        Self {
            effect: Effect::Start,
            ..self
        }
    }

    pub fn only_if(mut self, checks: impl IntoIterator<Item = Check>) -> Self {
        self.checks.extend(checks);
        self
    }

    pub fn refused_as(self, reason: Reason) -> Self {
        Self {
            if_refused: Some(reason),
            ..self
        }
    }
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        self.subject.clone()
    }

    fn effect(&self) -> Effect {
        self.effect
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

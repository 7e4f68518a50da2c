//! The steps that a plan can contain.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::interlock::Intent;
use holdkeeper_api::k8s::{ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{Journal, Policy, Recreation, Request, Restart, Synced};
use holdkeeper_api::{Effect, Event, Quantity, Target, Text, Version, View};

use crate::usage::record::Grown;

#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every step is the large one"
)]
pub enum Step {
    /// At least one of the two changes is present.
    UpdateClaim {
        claim: Target,
        spec: Option<SpecChange>,
        metadata: Option<MetadataChange>,
    },
    /// Writes the claim's intent annotation. `None` removes it.
    SetIntent {
        claim: Target,
        intent: Option<Intent>,
    },
    RequestBackup {
        schedule: Target,
        token: Text,
    },
    RecordRestart {
        policy: Arc<Policy>,
        restart: Restart,
    },
    Evict {
        pod: Target,
        claim: Text,
        when: EvictWhen,
    },
    OpenJournal {
        policy: Text,
        set: Arc<StatefulSet>,
        templates: Vec<ClaimTemplate>,
    },
    AdvanceJournal {
        journal: Box<ParsedJournal>,
        action: JournalAction,
    },
    AddFinalizer {
        policy: Arc<Policy>,
    },
    /// `events` name the claims that are kept. They are recorded only if the write succeeds.
    RemoveFinalizer {
        policy: Arc<Policy>,
        events: Vec<Event>,
    },
    DeleteClaim {
        claim: Target,
    },
}

/// What a live read of a pod must show before it is evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictWhen {
    Always,
    /// The previous replacement is not ready yet, so only an unready pod may be evicted.
    WhileUnready,
}

/// A journal whose `Recreation` annotation has been decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct ParsedJournal {
    pub secret: Journal,
    pub recreation: Recreation,
}

/// The next action of a re-creation.
#[derive(Clone, Debug, PartialEq)]
pub enum JournalAction {
    /// Protect the claims, save this version of the StatefulSet, and delete it.
    Delete(Target),
    /// Return to `Prepared`: the StatefulSet has changed, so the conditional deletion cannot
    /// succeed.
    Rewind,
    Create,
    /// Restore the new StatefulSet's `managedFields`, and enter the phase `Created`.
    Confirm,
    /// Restore the owner references of claims and pods, and delete the journal.
    Close,
}

/// A change to a claim's spec. Size and attributes class go in one patch, since some clouds limit
/// how often a volume is modified.
#[derive(Clone, Debug, PartialEq)]
pub struct SpecChange {
    pub size: Option<Quantity>,
    pub attributes_class: Option<Text>,
    pub annotation: Request,
    /// For a claim that has `autoGrow`.
    pub grown: Option<Grown>,
    pub required_intent: Option<RequiredIntent>,
    /// Where the size comes from, if not from the policy.
    pub size_note: Option<String>,
}

/// The intent to write on a claim before its size changes. A live read must then find no snapshot
/// in progress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequiredIntent {
    pub intent: Intent,
    /// The intent that the claim has now.
    pub recorded: Option<Intent>,
}

/// A change to a claim's metadata. `None` removes a key, or the `Synced` annotation.
#[derive(Clone, Debug, PartialEq)]
pub struct MetadataChange {
    pub labels: BTreeMap<Text, Option<Text>>,
    pub annotations: BTreeMap<Text, Option<Text>>,
    pub synced: Option<Synced>,
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        match self {
            Self::UpdateClaim { claim, .. }
            | Self::SetIntent { claim, .. }
            | Self::DeleteClaim { claim } => claim.clone(),
            Self::RequestBackup { schedule, .. } => schedule.clone(),
            Self::Evict { pod, .. } => pod.clone(),
            Self::OpenJournal { set, .. } => set.target(),
            Self::AdvanceJournal { journal, .. } => Target {
                kind: StatefulSet::KIND,
                key: journal.secret.stateful_set.clone(),
                uid: journal.recreation.old_uid.clone(),
                version: Version::default(),
            },
            Self::RecordRestart { policy, .. }
            | Self::AddFinalizer { policy }
            | Self::RemoveFinalizer { policy, .. } => policy.target(),
        }
    }

    fn effect(&self) -> Effect {
        match self {
            Self::AdvanceJournal { .. } => Effect::Finish,
            _ => Effect::Start,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UpdateClaim { spec, metadata, .. } => {
                let spec = spec.iter().map(ToString::to_string);
                let metadata = metadata
                    .iter()
                    .map(|_| "sync labels and annotations".to_owned());
                f.write_str(&spec.chain(metadata).collect::<Vec<_>>().join(" and "))
            }
            Self::SetIntent {
                intent: Some(_), ..
            } => f.write_str("note that it is next to grow"),
            Self::SetIntent { intent: None, .. } => f.write_str("note that it is not to grow"),
            Self::RequestBackup { .. } => f.write_str("ask it for a run"),
            Self::RecordRestart { restart, .. } => write!(f, "restart the pod {}", restart.pod),
            Self::Evict { claim, .. } => write!(f, "evict it, so that {claim} is mounted again"),
            Self::OpenJournal { .. } => f.write_str("re-create it with new claim templates"),
            Self::AdvanceJournal { action, .. } => f.write_str(match action {
                JournalAction::Delete(_) => "delete it and keep its pods",
                JournalAction::Rewind => "note that it has not been deleted",
                JournalAction::Create => "create it again",
                JournalAction::Confirm => "restore the ownership of its fields",
                JournalAction::Close => "close its journal",
            }),
            Self::AddFinalizer { .. } => f.write_str("add the finalizer that deletes its claims"),
            Self::RemoveFinalizer { .. } => f.write_str("remove its finalizer"),
            Self::DeleteClaim { .. } => f.write_str("delete it"),
        }
    }
}

impl fmt::Display for SpecChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size.iter().map(|size| format!("request {size}"));
        let class = self.attributes_class.iter();
        let class = class.map(|class| format!("move to the attributes class {class}"));
        f.write_str(&size.chain(class).collect::<Vec<_>>().join(" and "))?;
        self.size_note
            .iter()
            .try_for_each(|note| write!(f, " ({note})"))
    }
}

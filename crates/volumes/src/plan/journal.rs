//! Plans the next step of a journaled re-creation, even if its policy has been deleted.
//!
//! The step depends on the journal's phase, and on which StatefulSet has the name now:
//!
//! | Phase    | The old one      | The old one, terminating | None   | A new one          |
//! |----------|------------------|--------------------------|--------|--------------------|
//! | Prepared | delete or close  | close                    | close  | close              |
//! | Deleting | delete or rewind | wait                     | create | confirm            |
//! | Created  |                  |                          | close  | verify, then close |
//!
//! A journal that was restored from a backup is closed in any phase.

use holdkeeper_api::k8s::StatefulSet;
use holdkeeper_api::volumes::{Journal, Overruled, Policy, Recreation, RecreationPhase};
use holdkeeper_api::{Event, Flags, View, Wait};
use jiff::Timestamp;

use super::builder::PlanBuilder;
use super::preconditions;
use crate::observed::ObservedRecreation;
use crate::reasons;
use crate::step::{JournalAction, ParsedJournal, Step};

/// The wait to report while a journal exists.
pub fn recreating(journal: &Journal) -> Wait {
    let set = StatefulSet::KIND.object(&journal.stateful_set);
    reasons::RECREATING.wait(set, "its re-creation is under way")
}

pub fn next_step(
    observed: &ObservedRecreation,
    policy: Option<&Policy>,
    flags: &Flags,
    now: Timestamp,
    builder: &mut PlanBuilder,
) -> Option<Step> {
    let journal = &observed.journal;
    let recreation = match &journal.recreation {
        Ok(recreation) => recreation,
        Err(error) => {
            let wait = reasons::RECORD_UNKNOWN.wait(journal.object_ref(), error.to_string());
            let event = Event::warning(journal, &wait.reason, wait.message.clone());
            builder.plan.notices.push(event);
            let set = StatefulSet::KIND.object(&journal.stateful_set);
            builder.waits.push(wait.holding_up(set));
            return None;
        }
    };
    let action = match (&recreation.phase, &observed.set) {
        _ if journal.meta.is_restored() => {
            let message = format!(
                "it comes from a backup, so it is dropped and the StatefulSet {} is left as it is",
                journal.stateful_set
            );
            let event = Event::warning(journal, "RestoredJournalDropped", message);
            builder.plan.notices.push(event);
            Some(JournalAction::Close)
        }
        (RecreationPhase::Deleting { .. }, None) => Some(JournalAction::Create),
        (_, Some(set)) if set.meta.uid == recreation.old_uid => {
            let pods = observed.pods.as_ref();
            let is_safe_to_delete =
                pods.is_ok_and(|pods| preconditions::is_safe_to_delete(set, pods, flags, now));
            action_for_old_set(recreation, set, is_safe_to_delete)
        }
        (_, None) | (RecreationPhase::Prepared, Some(_)) => Some(JournalAction::Close),
        (RecreationPhase::Deleting { .. }, Some(_)) => Some(JournalAction::Confirm),
        (RecreationPhase::Created, Some(set)) => {
            verify_successor(observed, recreation, set, policy, builder)
                .then_some(JournalAction::Close)
        }
    }?;
    let journal = Box::new(ParsedJournal {
        secret: journal.clone(),
        recreation: recreation.clone(),
    });
    Some(Step::AdvanceJournal { journal, action })
}

/// The next action while the old StatefulSet still exists.
fn action_for_old_set(
    recreation: &Recreation,
    old: &StatefulSet,
    is_safe_to_delete: bool,
) -> Option<JournalAction> {
    let RecreationPhase::Deleting { version } = recreation.phase else {
        // Close rather than wait: nothing is deleted yet, and an open journal blocks other work.
        return Some(if is_safe_to_delete {
            JournalAction::Delete(old.target())
        } else {
            JournalAction::Close
        });
    };
    if old.meta.is_terminating() {
        // A foreground deletion is someone else's, and must not be undone by a re-creation.
        let is_foreground = old.meta.has_finalizer("foregroundDeletion");
        return is_foreground.then_some(JournalAction::Close);
    }
    Some(if old.meta.version == version {
        JournalAction::Delete(old.target())
    } else {
        JournalAction::Rewind
    })
}

/// Whether the journal can be closed: the new StatefulSet has adopted the pods, and if it lacks the
/// wanted templates, `status.overruled` has been stored.
fn verify_successor(
    observed: &ObservedRecreation,
    recreation: &Recreation,
    set: &StatefulSet,
    policy: Option<&Policy>,
    builder: &mut PlanBuilder,
) -> bool {
    if set.meta.is_terminating() {
        return true;
    }
    let adopted = observed.pods.as_ref().is_ok_and(|pods| {
        preconditions::members(set, pods).all(|(pod, _)| {
            let owner = pod.meta.controller();
            pod.meta.is_terminating() || owner.is_some_and(|owner| owner.uid != recreation.old_uid)
        })
    });
    if !adopted || set.observed_generation < set.meta.lifecycle.generation {
        return false;
    }
    if set.update_revision != recreation.revision {
        let message = format!(
            "its revision was {} before its re-creation, and is {} now",
            recreation.revision, set.update_revision
        );
        let event = Event::warning(set, "RevisionChanged", message);
        builder.plan.notices.push(event);
    }
    let as_intended = recreation.templates.iter().all(|wanted| {
        let mut actual = set.templates.iter().filter(|it| it.name == wanted.name);
        actual.all(|actual| {
            actual.size >= wanted.size && actual.attributes_class == wanted.attributes_class
        })
    });
    // Without `status.overruled`, a tool that restores its old manifest would cause endless
    // re-creations.
    let affected = |policy: &&Policy| {
        !as_intended && policy.spec.stateful_set_name.as_deref() == Some(set.name())
    };
    policy.filter(affected).is_none_or(|policy| {
        builder.details.overruled = Some(Overruled {
            uid: set.meta.uid.clone(),
            generation: policy.meta.lifecycle.generation,
        });
        builder.details.overruled == policy.status.details.overruled
    })
}

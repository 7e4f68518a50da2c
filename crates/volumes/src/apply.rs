//! The writes behind each step.

mod anchor;
mod claim;
mod intent;
pub mod journal;
mod manifest;
mod owners;
mod prune_guard;

use holdkeeper_api::backups::keys::RUN_REQUESTED;
use holdkeeper_api::k8s::{Claim, Pod};
use holdkeeper_api::volumes::{Policy, PolicySpec, RecreationPhase};
use holdkeeper_api::{Event, EventType, Target, Text, View};
use holdkeeper_runtime::{Client, Context, Error, Write};
use serde_json::json;

use crate::reasons;
use crate::step::{EvictWhen, JournalAction, Step};

pub async fn apply(step: &Step, context: &Context) -> Result<(), Error> {
    let client = &context.client;
    match step {
        Step::UpdateClaim {
            claim,
            spec,
            metadata,
        } => claim::update(client, claim, spec.as_ref(), metadata.as_ref()).await?,
        Step::SetIntent { claim, intent } => {
            intent::set(client, claim.clone(), *intent).await?;
        }
        Step::RequestBackup { schedule, token } => {
            let patch = json!({"metadata": {"annotations": {RUN_REQUESTED: token}}});
            client.write(Write::patch(schedule.clone(), patch)).await?;
        }
        Step::RecordRestart { policy, restart } => {
            let mut details = policy.status.details.clone();
            details.restarting = Some(restart.clone());
            client.write(Write::status(policy, &details)).await?;
        }
        Step::Evict { pod, claim, when } => evict(client, pod, claim, *when).await?,
        Step::OpenJournal {
            policy,
            set,
            templates,
        } => journal::open(client, policy, set, templates).await?,
        Step::AdvanceJournal { journal, action } => match action {
            JournalAction::Delete(set) => journal::delete(context, journal, set).await?,
            JournalAction::Rewind => {
                journal::set_phase(client, journal, RecreationPhase::Prepared).await?;
            }
            JournalAction::Create => {
                if let Some(set) = journal::create(client, journal).await? {
                    let policy = &journal.secret.policy.name;
                    let message = format!(
                        "re-created with new claim templates, for the VolumePolicy {policy}"
                    );
                    context.announce(Event::normal(&set, "Recreated", message));
                }
            }
            JournalAction::Confirm => journal::confirm(client, journal).await?,
            JournalAction::Close => journal::close(client, journal).await?,
        },
        Step::AddFinalizer { policy } => set_finalizer(client, policy, true).await?,
        Step::RemoveFinalizer { policy, events } => {
            set_finalizer(client, policy, false).await?;
            for event in events {
                context.announce(event.clone());
            }
        }
        Step::DeleteClaim { claim } => {
            client.write(Write::delete(claim.clone())).await?;
            context.announce(Event {
                about: claim.clone(),
                tone: EventType::Normal,
                reason: "ClaimDeleted".into(),
                message: "deleted with its VolumePolicy".to_owned(),
            });
        }
    }
    Ok(())
}

/// Evicts a pod, if a live read shows that its claim still waits for the file system to grow.
async fn evict(client: &Client, pod: &Target, claim: &Text, when: EvictWhen) -> Result<(), Error> {
    let claim = client.get::<Claim>(&pod.key.sibling(claim.clone())).await?;
    if !claim.is_some_and(|claim| claim.awaits_node()) {
        return Err(Error::Stale);
    }
    if when == EvictWhen::WhileUnready {
        let live = client.get::<Pod>(&pod.key).await?;
        if live.is_none_or(|live| live.readiness.ready) {
            return Err(Error::Stale);
        }
    }
    match client.write(Write::evict(pod.clone())).await {
        Err(Error::Api(refusal)) if refusal.is_disruption_budget() => {
            let message = "its PodDisruptionBudget allows no eviction now";
            let wait = reasons::DISRUPTION_BUDGET.wait(pod.object_ref(), message);
            Err(wait.into())
        }
        outcome => outcome.map(drop),
    }
}

async fn set_finalizer(client: &Client, policy: &Policy, present: bool) -> Result<(), Error> {
    let all = policy.meta.lifecycle.finalizers.iter().map(Text::as_str);
    let others = all.filter(|name| *name != PolicySpec::FINALIZER);
    let finalizers: Vec<_> = others
        .chain(present.then_some(PolicySpec::FINALIZER))
        .collect();
    let patch = json!({"metadata": {"finalizers": finalizers}});
    client.write(Write::patch(policy.target(), patch)).await?;
    Ok(())
}

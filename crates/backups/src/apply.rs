//! The writes behind each step.

mod create;
mod holds;
mod prune;
mod velero;

use holdkeeper_api::View;
use holdkeeper_runtime::{Context, Error, Write};

use self::create::create_batch;
use crate::drill;
use crate::hooks::HoldTasks;
use crate::observe::ClaimLists;
use crate::outlive::ContentPatch;
use crate::plan::snapshot_patch;
use crate::step::Step;

pub async fn apply(
    step: &Step,
    claim_lists: &ClaimLists,
    tasks: &HoldTasks,
    context: &Context,
) -> Result<(), Error> {
    match step {
        Step::StartRun {
            schedule,
            details,
            first_batch,
        } => {
            context
                .client
                .write(Write::status(schedule, details))
                .await?;
            create_batch(first_batch, context).await
        }
        Step::Create { batch, .. } => create_batch(batch, context).await,
        Step::Prune {
            schedule,
            policy,
            deletions,
        } => prune::prune(schedule, policy, deletions, claim_lists, context).await,
        Step::DeleteUncut { schedule, snapshot } => {
            prune::delete_uncut(schedule, snapshot, context).await
        }
        Step::PatchSnapshot { snapshot, patch } => {
            // Unconditional, since the snapshot controller updates the object but not these keys.
            let write =
                Write::patch(snapshot.target(), snapshot_patch(snapshot, patch)).at_any_version();
            context.client.write(write).await.map(drop)
        }
        Step::PatchContent(ContentPatch { content, patch, .. }) => {
            let write = Write::patch(content.target(), patch.clone());
            context.client.write(write).await.map(drop)
        }
        Step::Drill { schedule, step } => drill::apply(schedule, step, context).await,
        Step::Hold { schedule, step } => holds::apply(schedule, step, tasks, context).await,
        Step::RunVeleroSchedule {
            schedule,
            slot,
            backup,
            check_overlap,
        } => velero::run(schedule, *slot, backup, *check_overlap, context).await,
        Step::PatchVeleroSchedule {
            schedule,
            status,
            skipped,
        } => velero::patch_status(schedule.clone(), status, *skipped, context).await,
    }
}

//! Plans the patches that `snapshots.outliveNamespace` asks for.

use holdkeeper_api::View;

use super::builder::PlanBuilder;
use crate::outlive;
use crate::step::Step;

/// The most patches in one plan. They trigger another reconcile, which plans the rest.
const MAX_PATCHES: usize = 100;

pub fn plan(builder: &mut PlanBuilder<'_>) {
    let observed = builder.observed;
    let wanted = observed.raw.spec.outlives_namespace();
    if wanted && !outlive::is_allowed(builder.flags) {
        return builder.wait_on(outlive::flag_is_off(builder.schedule.object_ref()));
    }
    let contents = match &observed.contents {
        Ok(contents) => contents,
        Err(wait) if wanted => return builder.wait_on(wait.clone()),
        Err(_) => return,
    };
    let mut patches = Vec::new();
    for (snapshot, content) in contents {
        match outlive::plan(wanted, snapshot, content) {
            Ok(patch) => patches.extend(patch),
            Err(wait) => builder.wait_on(wait),
        }
    }
    let steps = patches
        .into_iter()
        .take(MAX_PATCHES)
        .map(Step::PatchContent);
    builder.plan.steps.extend(steps);
}

//! Whether a node could be fenced, by blocks and power together.

use holdkeeper_api::fencing::PowerMode;
use holdkeeper_api::{Flags, Wait};

use super::new_blocks::{BlockPlan, preview_blocks};
use crate::observe::NodeState;
use crate::power::machine::Machine;

/// What a new fence would do, going by the BMC's last check.
pub fn preview(state: &NodeState, flags: &Flags) -> BlockPlan {
    let mut plan = preview_blocks(state);
    add_power(
        &mut plan,
        state,
        state.power.machine.as_ref().ok().map(Machine::health),
        flags,
    );
    plan
}

/// Lets power close the gaps of `plan`. `health` is the outcome of a check, if the node has a BMC.
pub fn add_power(
    plan: &mut BlockPlan,
    state: &NodeState,
    health: Option<Result<(), Wait>>,
    flags: &Flags,
) {
    let is_lacking = !plan.gaps.is_empty() || state.unsafe_drivers(flags).is_some();
    let is_used = match state.power.default_mode {
        PowerMode::Always => state.needs_fence(),
        PowerMode::IfNeeded => is_lacking,
        _ => false,
    };
    match health.filter(|_| is_used) {
        Some(Ok(())) => {
            plan.remarks.append(&mut plan.gaps);
            plan.powers_off = true;
        }
        Some(Err(wait)) => plan.gaps.insert(0, wait),
        None => {}
    }
}

/// Fails if a fence with this `spec.power` could do nothing. It would only use up a place under
/// `fencing.max-concurrent`.
pub(super) fn check_fenceable(
    state: &NodeState,
    power: Option<PowerMode>,
    flags: &Flags,
) -> Result<(), Wait> {
    let machine = state.power.machine.as_ref().map_err(Wait::clone);
    let by_power = machine.and_then(Machine::trusted_uuid).map(drop);
    let by_blocks = if state.needs_block() {
        let planned = preview_blocks(state);
        let has_nothing = planned.additions.is_empty() && state.knowledge.hosts().is_empty();
        planned.gaps.into_iter().next().filter(|_| has_nothing)
    } else {
        state.unsafe_drivers(flags)
    };
    match by_blocks {
        _ if power == Some(PowerMode::Always) => by_power,
        None => Ok(()),
        Some(gap) if power.unwrap_or(state.power.default_mode) == PowerMode::Never => Err(gap),
        Some(gap) => by_power.map_err(|wait| gap.adding(&wait.message)),
    }
}

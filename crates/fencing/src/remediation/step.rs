//! The steps that the remediation planner can return.

use std::fmt;
use std::sync::Arc;

use holdkeeper_api::fencing::FenceRemediation;
use holdkeeper_api::{Effect, Key, Target, View};

use crate::step::NewFence;

#[derive(Clone, Debug, PartialEq)]
pub struct RemediationStep {
    pub remediation: Arc<FenceRemediation>,
    pub action: RemediationOp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemediationOp {
    AddFinalizer,
    RemoveFinalizer,
    CreateFence(NewFence),
    /// Deletes a NodeFence that has done nothing yet.
    DeleteFence(Target),
    /// Sets a NodeFence's `spec.power` to Never. A machine that is off is still powered on.
    ForbidPower(Target),
}

impl holdkeeper_api::Step for RemediationStep {
    fn subject(&self) -> Target {
        self.remediation.target()
    }

    fn reported_on(&self) -> Option<&Key> {
        Some(self.remediation.key())
    }

    fn effect(&self) -> Effect {
        match self.action {
            RemediationOp::RemoveFinalizer => Effect::Finish,
            _ => Effect::Start,
        }
    }
}

impl fmt::Display for RemediationStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            RemediationOp::AddFinalizer => {
                f.write_str("add the finalizer, and then fence the node")
            }
            RemediationOp::RemoveFinalizer => f.write_str("remove the finalizer"),
            RemediationOp::CreateFence(fence) => write!(f, "create the NodeFence {}", fence.name),
            RemediationOp::DeleteFence(fence) => write!(f, "delete the NodeFence {}", fence.key),
            RemediationOp::ForbidPower(fence) => {
                write!(f, "stop the power-off of the NodeFence {}", fence.key)
            }
        }
    }
}

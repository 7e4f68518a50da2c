//! The `Controller` of FenceRemediations. One key decides them all, as for the timer.

use holdkeeper_api::fencing::{
    AddonsNode, AddressRecord, Fence, FenceRemediation, FenceRemediationSpec, NetworkFence,
    NetworkFenceClass, NodePower, PowerMode, medik8s,
};
use holdkeeper_api::k8s::{Claim, Node, Pod, StorageClass, Volume, VolumeAttachment};
use holdkeeper_api::{AnyFlag, Area, Flags, Plan, Text, View};
use holdkeeper_runtime::{Cache, Context, Controller, Error, Observer, Watches, Write, readable};
use jiff::Timestamp;
use serde_json::json;

use super::step::{RemediationOp, RemediationStep};
use crate::observe::{self, RemediationInput};
use crate::{apply, flags, plan};

const ALL: &str = "remediations";

pub struct Remediations;

impl Controller for Remediations {
    const AREA: Area = Area::Fencing;
    const NAME: &'static str = "remediation";
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    const CONCURRENCY: usize = 1;
    const REQUIRES_CRD: bool = false;

    type Spec = FenceRemediationSpec;
    type Key = &'static str;
    type Observed = Option<RemediationInput>;
    type Step = RemediationStep;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Self::Key>) {
        if !medik8s::is_enabled(flags) {
            return;
        }
        watches.on(|_: &FenceRemediation, _| vec![ALL]);
        watches.on(|_: &Fence, cache| key_if_any(cache));
        watches.on(|_: &Node, cache| key_if_any(cache));
        watches.on(|_: &AddressRecord, cache| key_if_any(cache));
        if flags::uses_power(flags) {
            watches.on(|_: &NodePower, cache| key_if_any(cache));
        }
        // No verdict is given before these have been listed: False makes NodeHealthCheck escalate.
        watches.follow::<Pod>(|_| {});
        watches.follow::<Claim>(|_| {});
        watches.follow::<Volume>(|_| {});
        watches.follow::<VolumeAttachment>(|_| {});
        watches.follow::<StorageClass>(|_| {});
        watches.follow::<AddonsNode>(|_| {});
        watches.follow::<NetworkFence>(|_| {});
        watches.follow::<NetworkFenceClass>(|_| {});
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<Self::Key> {
        key_if_any(cache)
    }

    async fn observe(
        &self,
        _: &Self::Key,
        observer: &Observer<'_>,
    ) -> Result<Self::Observed, Error> {
        if !medik8s::is_enabled(observer.flags) {
            return Ok(None);
        }
        observe::remediation_input(observer).await.map(Some)
    }

    fn plan(observed: &Self::Observed, flags: &Flags, now: Timestamp) -> Plan<RemediationStep> {
        let input = observed.as_ref();
        input.map_or_else(Plan::default, |input| {
            plan::plan_remediations(input, flags, now)
        })
    }

    async fn apply(&self, step: &RemediationStep, context: &Context) -> Result<(), Error> {
        const FINALIZER: &str = FenceRemediationSpec::FINALIZER;
        let remediation = &step.remediation;
        let finalizers = remediation
            .meta
            .lifecycle
            .finalizers
            .iter()
            .map(Text::as_str);
        let others = finalizers.filter(|name| *name != FINALIZER);
        let write = match &step.action {
            RemediationOp::CreateFence(fence) => {
                let live = context
                    .client
                    .get::<FenceRemediation>(remediation.key())
                    .await?;
                if live.as_ref() != Some(remediation) {
                    return Err(Error::Stale);
                }
                return apply::create_fence(fence, context).await;
            }
            RemediationOp::AddFinalizer => Write::patch(
                remediation.target(),
                apply::finalizers(others.chain([FINALIZER])),
            ),
            RemediationOp::RemoveFinalizer => {
                Write::patch(remediation.target(), apply::finalizers(others))
            }
            RemediationOp::DeleteFence(fence) => Write::delete(fence.clone()),
            RemediationOp::ForbidPower(fence) => {
                Write::patch(fence.clone(), json!({"spec": {"power": PowerMode::Never}}))
            }
        };
        context.client.write(write).await.map(drop)
    }
}

fn key_if_any(cache: &Cache) -> Vec<&'static str> {
    let remediations = readable(cache.all::<FenceRemediation>());
    remediations.first().map(|_| ALL).into_iter().collect()
}

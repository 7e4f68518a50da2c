//! The `Controller` of FenceRemediationTemplates. It only reports that they are served, which tools
//! that wait for a Ready condition need.

use std::sync::Arc;

use holdkeeper_api::fencing::{FenceRemediationTemplate, FenceRemediationTemplateSpec, medik8s};
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Plan, Report, View};
use holdkeeper_runtime::{Cache, Context, Controller, Error, Observer, Watches, readable};
use jiff::Timestamp;

use crate::flags;
use crate::step::NoStep;

pub struct Templates;

impl Controller for Templates {
    const AREA: Area = Area::Fencing;
    const NAME: &'static str = "remediation-template";
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    const CONCURRENCY: usize = 1;
    const REQUIRES_CRD: bool = false;

    type Spec = FenceRemediationTemplateSpec;
    type Key = Key;
    type Observed = Option<Arc<FenceRemediationTemplate>>;
    type Step = NoStep;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Key>) {
        if medik8s::is_enabled(flags) {
            watches.on(|template: &FenceRemediationTemplate, _| vec![template.key().clone()]);
        }
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<Key> {
        let templates = readable(cache.all::<FenceRemediationTemplate>());
        templates
            .iter()
            .map(|template| template.key().clone())
            .collect()
    }

    async fn observe(&self, key: &Key, observer: &Observer<'_>) -> Result<Self::Observed, Error> {
        Ok(observer.cache.get(key).ok().flatten())
    }

    fn plan(observed: &Self::Observed, _: &Flags, _: Timestamp) -> Plan<NoStep> {
        observed.as_ref().map_or_else(Plan::default, |template| {
            let report = Report::new(template, &template.status.details);
            report
                .when_ready("Served", "remediations that are made from it are served")
                .into()
        })
    }

    async fn apply(&self, step: &NoStep, _: &Context) -> Result<(), Error> {
        match *step {}
    }
}

//! Registers the updates area with the binary.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area};
use holdkeeper_runtime::{AnyMetric, ClusterArgs, Descriptor, Manager};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::command::AreaCommand;
use crate::{FLAGS, METRICS, Options, install};

/// Everything that the updates area adds to the binary.
#[non_exhaustive]
pub struct UpdatesArea;

impl Descriptor for UpdatesArea {
    const AREA: Area = Area::Updates;
    const FLAGS: &[&dyn AnyFlag] = FLAGS;
    const METRICS: &[&dyn AnyMetric] = METRICS;

    type Options = Options;
    type Command = AreaCommand;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![holdkeeper_api::updates::crd()]
    }

    async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
        install(manager, options).await
    }

    async fn execute(command: AreaCommand, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        command.execute(cluster).await
    }
}

//! Registers the fencing area with the binary.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area, fencing};
use holdkeeper_runtime::{AnyMetric, ClusterArgs, Descriptor, Manager};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{Command, FLAGS, METRICS, Options, install};

/// Everything that the fencing area adds to the binary.
#[non_exhaustive]
pub struct FencingArea;

impl Descriptor for FencingArea {
    const AREA: Area = Area::Fencing;
    const FLAGS: &[&dyn AnyFlag] = FLAGS;
    const METRICS: &[&dyn AnyMetric] = METRICS;

    type Options = Options;
    type Command = Command;

    fn crds() -> Vec<CustomResourceDefinition> {
        let own = [fencing::crd(), fencing::node_power_crd()];
        own.into_iter().chain(fencing::remediation_crds()).collect()
    }

    async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
        install(manager, options);
        Ok(())
    }

    async fn execute(command: Command, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        command.execute(cluster).await
    }
}

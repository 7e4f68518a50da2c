//! Registers the volumes area with the binary.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area};
use holdkeeper_runtime::{AnyMetric, ClusterArgs, Descriptor, Manager};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{FLAGS, METRICS, Options, VolumesCommand, install};

/// Everything that the volumes area adds to the binary.
#[non_exhaustive]
pub struct VolumesArea;

impl Descriptor for VolumesArea {
    const AREA: Area = Area::Volumes;
    const FLAGS: &[&dyn AnyFlag] = FLAGS;
    const METRICS: &[&dyn AnyMetric] = METRICS;

    type Options = Options;
    type Command = VolumesCommand;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![holdkeeper_api::volumes::crd()]
    }

    async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
        install(manager, options).await
    }

    async fn execute(command: VolumesCommand, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        command.execute(cluster).await
    }
}

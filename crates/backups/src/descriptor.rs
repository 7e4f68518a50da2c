//! Registers the backups area with the binary.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area, backups};
use holdkeeper_runtime::{AnyMetric, ClusterArgs, Descriptor, Manager};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::command::AreaCommand;
use crate::{FLAGS, METRICS, install};

/// Everything that the backups area adds to the binary.
#[non_exhaustive]
pub struct BackupsArea;

impl Descriptor for BackupsArea {
    const AREA: Area = Area::Backups;
    const FLAGS: &[&dyn AnyFlag] = FLAGS;
    const METRICS: &[&dyn AnyMetric] = METRICS;

    type Options = ();
    type Command = AreaCommand;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![
            backups::crd(),
            backups::restore_crd(),
            backups::policy_crd(),
        ]
    }

    async fn install(manager: &mut Manager, (): ()) -> anyhow::Result<()> {
        install(manager);
        Ok(())
    }

    async fn execute(command: AreaCommand, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        command.execute(cluster).await
    }
}

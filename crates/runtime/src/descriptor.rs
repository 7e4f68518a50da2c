//! What a controller's crate tells the binary about itself.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{AnyMetric, ClusterArgs, Manager};

/// Everything that one area adds to the binary. An area may have several kinds, each with a
/// [`Controller`](crate::Controller) of its own.
pub trait Descriptor {
    /// The area, which gives its controllers their flags `enabled` and `dry-run`.
    const AREA: Area;
    /// Its other flags, for the reference and the chart's schema.
    const FLAGS: &'static [&'static dyn AnyFlag];
    /// Its metrics, for the reference.
    const METRICS: &'static [&'static dyn AnyMetric];

    /// Its arguments to `holdkeeper run`.
    type Options: clap::Args;
    /// Its subcommands.
    type Command: clap::Subcommand;

    /// Its CRDs.
    fn crds() -> Vec<CustomResourceDefinition>;

    /// Adds its controllers and listeners to `manager`.
    fn install(
        manager: &mut Manager,
        options: Self::Options,
    ) -> impl Future<Output = anyhow::Result<()>>;

    /// Runs one of its subcommands.
    fn execute(
        command: Self::Command,
        cluster: &ClusterArgs,
    ) -> impl Future<Output = anyhow::Result<ExitCode>>;
}

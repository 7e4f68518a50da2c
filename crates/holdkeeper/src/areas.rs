//! Registers each area's [`Descriptor`]. A new area is one more line at the end of this file.

use std::process::ExitCode;

use holdkeeper_api::{AnyFlag, Area};
use holdkeeper_runtime::{AnyMetric, ClusterArgs, Descriptor, Manager};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// The constants of a [`Descriptor`], as a value.
pub struct AreaInfo {
    pub area: Area,
    pub metrics: &'static [&'static dyn AnyMetric],
    pub crds: fn() -> Vec<CustomResourceDefinition>,
    flags: &'static [&'static dyn AnyFlag],
}

impl AreaInfo {
    const fn of<D: Descriptor>() -> Self {
        Self {
            area: D::AREA,
            metrics: D::METRICS,
            crds: D::crds,
            flags: D::FLAGS,
        }
    }

    /// `enabled`, `dry-run`, and the area's other flags.
    pub fn flags(&self) -> Vec<&'static dyn AnyFlag> {
        let switches: [&dyn AnyFlag; 2] = [self.area.enabled(), self.area.dry_run()];
        [&switches, self.flags].concat()
    }
}

/// A macro, since clap needs a field for each area's options and a variant for its commands.
macro_rules! register {
    ($($field:ident: $variant:ident($descriptor:ty),)*) => {
        pub const AREAS: &[AreaInfo] = &[$(AreaInfo::of::<$descriptor>()),*];

        #[derive(clap::Args)]
        #[group(skip)]
        pub struct Options {
            $(#[command(flatten)] $field: <$descriptor as Descriptor>::Options,)*
        }

        #[derive(clap::Subcommand)]
        pub enum Command {
            $(#[command(flatten)] $variant(<$descriptor as Descriptor>::Command),)*
        }

        impl Command {
            pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(command) => <$descriptor>::execute(command, cluster).await,)*
                }
            }
        }

        pub async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
            $(<$descriptor>::install(manager, options.$field).await?;)*
            Ok(())
        }
    };
}

register! {
    volumes: Volumes(holdkeeper_volumes::VolumesArea),
    fencing: Fencing(holdkeeper_fencing::FencingArea),
    backups: Backups(holdkeeper_backups::BackupsArea),
    updates: Updates(holdkeeper_updates::UpdatesArea),
}

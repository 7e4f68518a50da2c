//! The commands that read what the controllers have recorded. They decide nothing themselves, so
//! they cannot disagree with a controller, and they need only read access.

mod activity;
mod cluster_state;
mod explain;
mod screen;
mod status;
mod uninstall;

use std::process::ExitCode;

use holdkeeper_runtime::{ClusterArgs, OutputArgs};

use self::screen::Show;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows what needs a person and what each controller is doing; exits 1 if anything needs a person
    Status(status::Options),
    /// Says why a node, claim, StatefulSet or one of Holdkeeper's resources is waiting
    Explain(explain::Options),
    /// Lists what an uninstall would strand, each with its cure; exits 1 if there is anything
    UninstallCheck(OutputArgs),
}

impl Command {
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let all_is_well = match self {
            Self::Status(options) => {
                let client = cluster.connect().await?;
                let status = status::read(&options, &client).await?;
                status.print(options.output)?;
                status.is_healthy()
            }
            Self::Explain(options) => {
                let explanation = explain::read(&options, cluster).await?;
                explanation.print(options.output)?;
                true
            }
            Self::UninstallCheck(output) => {
                let client = cluster.connect().await?;
                let check = uninstall::read(&client).await?;
                check.print(output)?;
                check.is_clean()
            }
        };
        Ok(if all_is_well {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

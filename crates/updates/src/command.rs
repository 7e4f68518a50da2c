//! The subcommands `agent` and `maintain`, which request updates through the Node's annotations.

mod agent;
mod args;
mod interrupts;
mod maintain;
mod status_printer;

use std::process::ExitCode;

use holdkeeper_runtime::ClusterArgs;

/// The subcommands that ask for updates.
#[derive(clap::Subcommand)]
pub enum Command {
    /// On a node: asks for an update when a sentinel file appears, then runs the reboot command
    Agent(agent::Options),
    /// Asks for a node, waits for the grant, runs a command and reports done
    Maintain(maintain::Options),
}

impl Command {
    /// Runs the subcommand.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let client = cluster.connect().await?;
        match self {
            Self::Agent(options) => agent::run(&client, &options).await,
            Self::Maintain(options) => maintain::run(&client, &options).await,
        }
    }
}

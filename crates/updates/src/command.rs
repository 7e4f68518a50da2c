//! The subcommands: `agent` and `maintain`, which request updates through the Node's annotations, and
//! `update`, which is about a whole group.

mod agent;
mod args;
mod check;
mod group;
mod interrupts;
mod maintain;
mod preview;
mod resume;
mod snapshot;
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

/// All of the area's subcommands. [`Command`] was released, and cannot gain a variant.
#[derive(clap::Subcommand)]
pub enum AreaCommand {
    #[command(flatten)]
    Request(Command),
    /// Tries a NodeUpdateGroup's gates, shows its next rollout, or resumes it
    #[command(subcommand)]
    Update(Update),
}

#[derive(clap::Subcommand)]
pub enum Update {
    /// Measures each gate once, with your rights. Exits 1 unless all are open
    Check(check::Options),
    /// Shows the order of the rollout, what each node would evict, and what would block it
    Plan(preview::Options),
    /// Lifts a halt, and clears the failures that were recorded so far
    Resume(resume::Options),
}

impl AreaCommand {
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let command = match self {
            Self::Request(command) => return command.execute(cluster).await,
            Self::Update(command) => command,
        };
        let client = cluster.connect().await?;
        match command {
            Update::Check(options) => check::run(&client, &options).await,
            Update::Plan(options) => preview::run(&client, &options).await,
            Update::Resume(options) => resume::run(&client, &options).await,
        }
    }
}

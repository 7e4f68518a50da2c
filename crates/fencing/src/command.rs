//! `holdkeeper fence`.

mod check;
mod node;
mod print;

use std::process::ExitCode;

use holdkeeper_runtime::ClusterArgs;

/// The subcommands of fencing.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Fences a node, or shows what a fence would block
    #[command(subcommand)]
    Fence(Fence),
}

#[derive(clap::Subcommand)]
pub enum Fence {
    /// Shows what would be blocked and through which backend. Exits 1 if a node could not be fenced
    Check(check::Args),
    /// Fences a node, and waits until the fence is confirmed and the node tainted
    Node(node::Args),
}

impl Command {
    /// Carries the command out.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let client = cluster.connect().await?;
        let Self::Fence(command) = self;
        let succeeded = match command {
            Fence::Check(args) => check::run(&client, args).await?,
            Fence::Node(args) => node::run(&client, args).await?,
        };
        Ok(ExitCode::from(u8::from(!succeeded)))
    }
}

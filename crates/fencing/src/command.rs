//! `holdkeeper fence`.

mod check;
mod fingerprint;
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
    /// Shows what would be blocked and through which backend, and reads each BMC. Exits 1 if a node could not be fenced
    Check(check::Args),
    /// Fences a node, and waits until the fence is confirmed and the node tainted
    Node(node::Args),
    /// Prints the SHA-256 of a BMC's certificate, for a NodePower. It sends no credentials
    Fingerprint(fingerprint::Args),
}

impl Command {
    /// Carries the command out.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let Self::Fence(command) = self;
        let succeeded = match command {
            Fence::Check(args) => check::run(&cluster.connect().await?, args).await?,
            Fence::Node(args) => node::run(&cluster.connect().await?, args).await?,
            Fence::Fingerprint(args) => fingerprint::run(args).await?,
        };
        Ok(ExitCode::from(u8::from(!succeeded)))
    }
}

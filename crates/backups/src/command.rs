//! The controller's subcommands.

mod cron;
mod now;
mod time;

use std::process::ExitCode;

use holdkeeper_runtime::ClusterArgs;

/// The subcommands about backups.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints the next runs of a schedule expression; needs no cluster
    Cron(cron::Options),
    /// Works with BackupSchedules
    #[command(subcommand)]
    Backup(BackupCommand),
}

#[derive(clap::Subcommand)]
pub enum BackupCommand {
    /// Asks a BackupSchedule for a run outside its slots
    Now(now::Options),
}

impl Command {
    /// Runs the subcommand.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        match self {
            Self::Cron(options) => cron::print(&options, &mut std::io::stdout().lock())?,
            Self::Backup(BackupCommand::Now(options)) => now::request(&options, cluster).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

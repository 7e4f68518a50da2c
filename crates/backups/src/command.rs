//! The controller's subcommands.

mod cron;
mod now;
mod print;
mod restore;
mod time;

use std::process::ExitCode;

use holdkeeper_runtime::ClusterArgs;

/// All of the area's subcommands. [`Command`] is released, and so cannot gain one.
#[derive(clap::Subcommand)]
#[non_exhaustive]
pub enum AreaCommand {
    #[command(flatten)]
    Backups(Command),
    /// Fills a StatefulSet's claims from a backup, in place or as a clone, or undoes that
    Restore(restore::Options),
}

impl AreaCommand {
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        match self {
            Self::Backups(command) => command.execute(cluster).await,
            Self::Restore(options) => restore::run(&options, cluster).await,
        }
    }
}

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

//! The controller's subcommands.

mod adopt;
mod args;
mod copy;
mod coverage;
mod cron;
mod hold;
mod list;
mod now;
mod print;
mod recover;
mod restore;
mod runs;
mod share;
mod time;

use std::process::ExitCode;

use holdkeeper_runtime::ClusterArgs;

pub use self::coverage::describe_coverage;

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
    /// Lists a schedule's runs, newest first; the schedule may be gone
    List(list::Options),
    /// Keeps a run from being pruned
    Hold(hold::HoldOptions),
    /// Leaves a held run to retention again
    Unhold(hold::UnholdOptions),
    /// Holds a run, and copies its snapshots into another namespace
    Share(share::Options),
    /// Brings back the snapshots that were kept by snapshots.outliveNamespace
    Recover(recover::Options),
    /// Judges each claim by the backups that it has; exits 1 if one has none that is recent
    Coverage(coverage::Options),
    /// Hands the snapshots that snapscheduler or Gemini took to a BackupSchedule and its retention
    Adopt(adopt::Options),
}

impl Command {
    /// Runs the subcommand.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        match self {
            Self::Cron(options) => cron::print(&options, &mut std::io::stdout().lock())?,
            Self::Backup(command) => return command.execute(cluster).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl BackupCommand {
    async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let outcome = match self {
            Self::Now(options) => now::request(&options, cluster).await,
            Self::List(options) => list::print(&options, cluster).await,
            Self::Hold(options) => hold::hold(&options, cluster).await,
            Self::Unhold(options) => hold::unhold(&options, cluster).await,
            Self::Share(options) => share::share(&options, cluster).await,
            Self::Recover(options) => recover::recover(&options, cluster).await,
            Self::Coverage(options) => return coverage::print(&options, cluster).await,
            Self::Adopt(options) => adopt::adopt(&options, cluster).await,
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

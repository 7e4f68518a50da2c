//! The subcommands. `holdkeeper journal` lists and finishes re-creations without the controller, as
//! after an uninstall.

mod usage;

use std::io::{self, Write as _};
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use holdkeeper_api::k8s::StatefulSet;
use holdkeeper_api::volumes::{Journal, RecreationPhase};
use holdkeeper_api::{Key, View};
use holdkeeper_runtime::{Client, ClusterArgs, Error, OutputArgs};
use serde_json::{Value, json};

use crate::apply::journal as writes;
use crate::step::ParsedJournal;

/// How often `restore` tries. Its writes can conflict with those that the StatefulSet controller
/// makes to a new StatefulSet.
const ATTEMPTS: usize = 20;

/// The subcommands of the volumes controller.
#[derive(clap::Subcommand)]
#[non_exhaustive]
pub enum VolumesCommand {
    /// Those about journals.
    #[command(flatten)]
    Journal(Command),
    /// Shows how full the claims with autoGrow are, and when each will be full, the soonest first
    Usage(usage::UsageArgs),
}

impl VolumesCommand {
    /// Runs the subcommand.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        match self {
            Self::Journal(command) => command.execute(cluster).await,
            Self::Usage(args) => args.execute(cluster).await,
        }
    }
}

/// The subcommands about journals.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the StatefulSets that are being re-created, or restores one
    #[command(subcommand)]
    Journal(JournalCommand),
}

#[derive(clap::Subcommand)]
pub enum JournalCommand {
    /// Lists the journals
    List {
        /// Only those of StatefulSets in this namespace [default: all]
        #[arg(short, long, value_name = "NS")]
        namespace: Option<String>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Creates a StatefulSet from its journal if it is missing, and closes the journal
    Restore {
        /// The StatefulSet
        name: String,
        /// Its namespace [default: the kubeconfig's]
        #[arg(short, long, value_name = "NS")]
        namespace: Option<String>,
    },
}

impl Command {
    /// Runs the subcommand.
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let client = cluster.connect().await?;
        let Self::Journal(command) = self;
        let lines = match command {
            JournalCommand::List { namespace, output } => {
                let journals = list(&client, namespace.as_deref()).await?;
                if output.is_json() {
                    let journals: Value = journals.iter().map(to_json).collect();
                    OutputArgs::print_json(&json!({"journals": journals}))?;
                    return Ok(ExitCode::SUCCESS);
                }
                table(&journals, client.own_namespace())
            }
            JournalCommand::Restore { name, namespace } => {
                let namespace = namespace.as_deref().unwrap_or(client.default_namespace());
                let set = Key::new(namespace, name);
                let restored = restore(&client, &set).await;
                vec![restored.with_context(|| format!("cannot restore the StatefulSet {set}"))?]
            }
        };
        for line in lines {
            writeln!(io::stdout(), "{}", OutputArgs::plain_line(&line))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn list(client: &Client, namespace: Option<&str>) -> anyhow::Result<Vec<Journal>> {
    let mut journals = client
        .list::<Journal>(&client.extent_of::<Journal>())
        .await
        .context("cannot list the journals")?;
    journals.retain(|journal| {
        namespace.is_none_or(|namespace| journal.stateful_set.namespace == namespace)
    });
    journals.sort_by(|a, b| a.stateful_set.cmp(&b.stateful_set));
    Ok(journals)
}

fn phase(journal: &Journal) -> &'static str {
    match journal.recreation.as_ref().map(|it| &it.phase) {
        Ok(RecreationPhase::Prepared) => "Prepared",
        Ok(RecreationPhase::Deleting { .. }) => "Deleting",
        Ok(RecreationPhase::Created) => "Created",
        Err(_) => "Unknown",
    }
}

fn to_json(journal: &Journal) -> Value {
    json!({
        "statefulSet": StatefulSet::KIND.object(&journal.stateful_set),
        "policy": journal.policy.name,
        "phase": phase(journal),
        "started": journal.started(),
        "secret": journal.name(),
    })
}

fn table(journals: &[Journal], own_namespace: &str) -> Vec<String> {
    if journals.is_empty() {
        return vec![format!("No journals in the namespace {own_namespace}.")];
    }
    let mut rows = vec![["STATEFULSET", "POLICY", "PHASE", "STARTED", "SECRET"].map(String::from)];
    rows.extend(journals.iter().map(|journal| {
        [
            journal.stateful_set.to_string(),
            journal.policy.name.to_string(),
            phase(journal).to_owned(),
            journal.started().to_string(),
            journal.name().to_owned(),
        ]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).fold(0, Ord::max);
    let (sets, policies) = (width(0), width(1));
    let lines = rows.iter().map(|[set, policy, phase, started, secret]| {
        format!("{set:sets$}  {policy:policies$}  {phase:8}  {started:20}  {secret}")
    });
    lines.collect()
}

async fn restore(client: &Client, key: &Key) -> anyhow::Result<String> {
    let journal_key = Journal::key_for(client.own_namespace(), key);
    let mut created = false;
    for attempt in 0..ATTEMPTS {
        let Some(secret) = client.get::<Journal>(&journal_key).await? else {
            if attempt == 0 {
                bail!(
                    "it has no journal in the namespace {}; see `holdkeeper journal list`",
                    client.own_namespace()
                );
            }
            return Ok(if created {
                format!("Restored the StatefulSet {key}, and closed its journal.")
            } else {
                format!("The StatefulSet {key} exists. Closed its journal.")
            });
        };
        let journal = ParsedJournal {
            recreation: secret.recreation.clone()?,
            secret,
        };
        let set = client.get::<StatefulSet>(key).await?;
        let is_old = |set: &StatefulSet| set.meta.uid == journal.recreation.old_uid;
        let outcome = match (&set, &journal.recreation.phase) {
            (None, _) => match writes::create(client, &journal).await {
                Ok(None) => bail!("its namespace has been deleted, so the journal was dropped"),
                outcome => outcome.map(|_| created = true),
            },
            (Some(set), _) if set.meta.is_terminating() => {
                bail!("it is still being deleted; try again once it has gone")
            }
            (Some(set), RecreationPhase::Deleting { version }) if *version == set.meta.version => {
                bail!(
                    "it exists, and a deletion may be on its way; change any of its annotations to rule that out, and try again"
                )
            }
            (Some(set), _) if is_old(set) => writes::close(client, &journal).await,
            (Some(_), _) => confirm_and_close(client, &journal).await,
        };
        if let Err(error) = outcome
            && !error.is_stale()
        {
            return Err(error.into());
        }
    }
    bail!("it or its journal keeps changing; try again")
}

async fn confirm_and_close(client: &Client, journal: &ParsedJournal) -> Result<(), Error> {
    writes::confirm(client, journal).await?;
    let secret = client.get(journal.secret.key()).await?;
    let confirmed = ParsedJournal {
        secret: secret.ok_or(Error::Stale)?,
        recreation: journal.recreation.clone(),
    };
    writes::close(client, &confirmed).await
}

//! `holdkeeper restore`.

mod follow;
mod preview;

use std::process::ExitCode;

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{RestoreMethod, RestorePhase, VolumeRestore};
use holdkeeper_api::{Area, FlagValue, Flags, Key, TimeSpan, View};
use holdkeeper_runtime::{Client, ClusterArgs, FlagSource, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::preview::Preview;
use super::print::print_line;
use super::time;
use crate::flags::FLAGS;
use crate::restore::rights;

#[derive(clap::Args)]
#[group(skip)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a switch on the command line"
)]
pub struct Options {
    /// The StatefulSet whose claims were backed up
    #[arg(
        value_name = "STS",
        required_unless_present = "undo",
        requires = "from"
    )]
    stateful_set: Option<String>,
    /// The BackupSchedule that backed them up; it may be gone
    #[arg(long, value_name = "SCHEDULE")]
    from: Option<String>,
    /// The run, as `backup list` shows it [default: the latest complete one]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    slot: Option<Timestamp>,
    /// The latest complete run before this time, such as 2026-01-02 or "2h ago". UTC unless stated
    #[arg(long, value_name = "TIME", value_parser = time::parse, conflicts_with = "slot")]
    before: Option<Timestamp>,
    /// Fills the claims of a StatefulSet of this name, which need not exist yet
    #[arg(long = "as", value_name = "NAME")]
    target: Option<String>,
    /// Restores only this claim template's claims; may be repeated
    #[arg(long = "template", value_name = "NAME")]
    templates: Vec<String>,
    /// Stops the StatefulSet and replaces the volumes of its claims. The old ones are kept
    #[arg(long)]
    replace: bool,
    /// How long they are kept [default: 7d]
    #[arg(long, value_name = "DURATION", requires = "replace")]
    keep_previous: Option<String>,
    /// Brings back the volumes that this VolumeRestore replaced, or cancels it
    #[arg(long, value_name = "NAME", conflicts_with_all = ["stateful_set", "from", "slot", "before", "target", "templates", "replace"])]
    undo: Option<String>,
    /// Does not ask before it replaces volumes
    #[arg(short, long)]
    yes: bool,
    /// Shows what would happen, and changes nothing
    #[arg(long, conflicts_with_all = ["undo", "wait"])]
    dry_run: bool,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Shows each phase and claim until the pods are Ready, and exits non-zero on a failure
    #[arg(long)]
    wait: bool,
    /// Gives up waiting after this long; the restore goes on
    #[arg(long, requires = "wait", value_parser = TimeSpan::parse, value_name = "DURATION")]
    timeout: Option<TimeSpan>,
}

pub async fn run(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
    let client = cluster.connect().await?;
    let namespace = options.namespace.as_deref();
    let namespace = namespace.unwrap_or(client.default_namespace()).trim();
    let restore = match &options.undo {
        Some(name) => undo(&client, &Key::new(namespace, name.trim())).await?,
        None => match create(options, namespace, &client).await? {
            Some(restore) => restore,
            None => return Ok(ExitCode::SUCCESS),
        },
    };
    let key = restore.key();
    if let Some(cause) = FlagSource::inactivity(&client, Area::Backups).await {
        let message = format!("the request stands, but nothing starts: {cause}");
        anyhow::ensure!(!options.wait, message);
        print_line(&message)?;
    }
    if !options.wait {
        print_line(&format!(
            "follow it with: holdkeeper explain restore/{} -n {namespace}",
            key.name
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    let followed = follow::follow(&client, &restore);
    match options.timeout {
        Some(limit) => (tokio::time::timeout(limit.0, followed).await.ok())
            .with_context(|| format!("{key} has not finished within {limit}; it goes on"))??,
        None => followed.await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `None` for a dry run.
async fn create(
    options: &Options,
    namespace: &str,
    client: &Client,
) -> anyhow::Result<Option<VolumeRestore>> {
    let mut spec = spec_of(options);
    let set = spec["statefulSetName"].as_str().unwrap_or_default();
    let key = Key::new(
        namespace,
        format!("{set}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S")),
    );
    let write =
        |key: &Key, spec: &Value| Write::create(VolumeRestore::KIND, key, json!({"spec": spec}));
    // The server checks the names and the caller's rights, before anything is asked.
    let draft = match client.write(write(&key, &spec).dry_run()).await {
        Err(error) if error.is_kind_missing() => bail!(
            "the cluster has no {}; upgrade Holdkeeper's CRDs",
            VolumeRestore::KIND
        ),
        Err(error) if error.is_already_exists() => {
            bail!("the VolumeRestore {key} was created a moment ago; try again")
        }
        draft => draft?.decode::<VolumeRestore>()?,
    };
    let preview = Preview::read(&draft, options.before, client).await?;
    // A ConfigMap that cannot be found says nothing: Holdkeeper may run in another namespace.
    let config_map = Key::new(client.own_namespace(), FlagSource::NAME);
    if let Ok(Some(source)) = client.get::<FlagSource>(&config_map).await
        && let (flags, _) = Flags::read(&config_map.namespace, FLAGS, &source.data)
        && let Err(wait) = rights::check(&key, &flags, Some(preview.chosen.method))
    {
        let refusal = format!("{}: {}. {}", wait.reason, wait.message, wait.remedy);
        anyhow::ensure!(options.dry_run, refusal);
        print_line(&format!("a real restore would be refused. {refusal}"))?;
    }
    preview.print()?;
    if options.dry_run {
        return Ok(None);
    }
    if preview.chosen.method == RestoreMethod::Swap && !options.yes {
        preview::confirm()?;
    }
    // The run that was shown, even if a newer one has finished meanwhile.
    spec["from"]["slot"] = json!(preview.chosen.slot);
    let restore = client.write(write(&key, &spec)).await?.decode()?;
    print_line(&format!("created the VolumeRestore {}", key.name))?;
    if preview.chosen.method == RestoreMethod::Swap {
        print_line(&format!(
            "to undo it: holdkeeper restore --undo {} -n {namespace}",
            key.name
        ))?;
    }
    Ok(Some(restore))
}

fn spec_of(options: &Options) -> Value {
    // People paste `sts/db` from kubectl.
    let name = |text: &String| {
        text.rsplit('/')
            .next()
            .unwrap_or_default()
            .trim()
            .to_owned()
    };
    let source = options.stateful_set.as_ref().map(name);
    let mut spec = json!({
        "statefulSetName": options.target.as_ref().map(name).or(source.clone()),
        "from": {
            "scheduleName": options.from.as_ref().map(name),
            "slot": options.slot,
            "statefulSetName": source.filter(|_| options.target.is_some()),
        },
        "existingClaims": if options.replace { "Replace" } else { "Refuse" },
        "keepPrevious": options.keep_previous,
    });
    if !options.templates.is_empty() {
        spec["templateNames"] = options.templates.iter().map(name).collect();
    }
    spec
}

async fn undo(client: &Client, key: &Key) -> anyhow::Result<VolumeRestore> {
    let name = key.name.rsplit('/').next().unwrap_or_default();
    let restore = follow::read(client, &key.sibling(name)).await?;
    let details = &restore.status.details;
    match (details.phase, details.method) {
        (RestorePhase::Failed, _) => bail!(
            "{key} has failed, so there is nothing to undo: {}",
            details.failure
        ),
        (RestorePhase::Pending | RestorePhase::Undone, _) => {}
        (_, Some(RestoreMethod::Create)) => {
            bail!("{key} replaced no volume; delete the claims that it created")
        }
        (RestorePhase::Restored, _) if details.kept_until.is_none() => {
            bail!("UndoExpired: {key} no longer keeps the volumes that it replaced");
        }
        _ => {}
    }
    let patch = Write::patch(restore.target(), json!({"spec": {"undo": true}}));
    let restore: VolumeRestore = client.write(patch.at_any_version()).await?.decode()?;
    let set = &restore.spec.stateful_set_name;
    print_line(&format!(
        "asked {key} to give the StatefulSet {set} its earlier volumes back"
    ))?;
    Ok(restore)
}

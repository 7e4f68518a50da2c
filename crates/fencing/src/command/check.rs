//! `holdkeeper fence check`: runs the controller's planner to show what a fence would block.

mod dry_run;
mod power;

use std::collections::BTreeMap;

use anyhow::Context as _;
use holdkeeper_api::fencing::{
    AddonsNode, AddressRecord, Fence, NetworkFence, NetworkFenceClass, NodePower, Route,
};
use holdkeeper_api::k8s::{Claim, Node, Pod, StorageClass, Volume, VolumeAttachment};
use holdkeeper_api::{AnyFlag, Area, Flags, Labels, Mode, Text, View, Wait};
use holdkeeper_runtime::{Client, FlagSource, OutputArgs, Query};
use serde_json::{Value, json};

use self::dry_run::DryRuns;
use self::power::PowerCheck;
use super::print::print_line;
use crate::ceph::{self, CephConnector, CephError, CephState, CredentialCache};
use crate::flags::{FLAGS, uses_power};
use crate::lister::ListedObjects;
use crate::observe::{BlockMethod, ClientSurvey, NodeState};
use crate::plan::{self, BlockPlan};
use crate::reasons;
use crate::step::join;

#[derive(clap::Args)]
pub struct Args {
    /// The node to check [default: every node]
    node: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

/// By driver and cluster ID, so that each cluster is asked once.
type CephAnswers = BTreeMap<(Text, Text), Result<CephState, CephError>>;

pub async fn run(client: &Client, args: Args) -> anyhow::Result<bool> {
    let nodes: Vec<Node> = client.list(&Query::all()).await?;
    let mut names: Vec<Text> = nodes.iter().map(|node| node.name().into()).collect();
    let mut pods = Query::all();
    if let Some(wanted) = args.node.as_deref().map(super::node::name_of) {
        names.retain(|name| *name == wanted);
        anyhow::ensure!(!names.is_empty(), "there is no Node {wanted:?}");
        pods = pods.with_field("spec.nodeName", &wanted);
    }
    let lister = &list_all(client, nodes, &pods).await?;
    let (flags, credentials) = (read_flags(client).await?, CredentialCache::default());
    let connector = CephConnector::new(&credentials, client, &flags);
    let mut answers = CephAnswers::new();
    let mut dry_runs = DryRuns::new(client, lister, connector);
    let power_checks = power::check_all(&names, lister, client, &flags).await;
    let (mut unfenceable, mut results) = (0, Vec::new());
    for name in &names {
        let state = observe(name, lister, connector, &mut answers).await?;
        let mut preview = plan::preview_blocks(&state);
        dry_runs.check_blocks(&state, &mut preview).await?;
        let power = power_checks.get(name);
        plan::add_power(
            &mut preview,
            &state,
            power.map(|it| it.outcome.clone()),
            &flags,
        );
        if let Some(gap) = inactivity(&state, &flags).filter(|_| state.needs_fence()) {
            preview.gaps.push(gap);
            preview.additions.clear();
            preview.powers_off = false;
        }
        unfenceable += usize::from(!preview.gaps.is_empty());
        if args.output.is_json() {
            results.push(to_json(&state, &preview, power));
        } else {
            print(&state, &preview, power);
        }
    }
    let failed_bmcs = power_checks
        .values()
        .filter(|it| it.outcome.is_err())
        .count();
    let has_passed = unfenceable == 0 && (failed_bmcs == 0 || !uses_power(&flags));
    let from_records = answers.values().any(lacks_program);
    if args.output.is_json() {
        let footnotes = dry_runs.footnotes.iter().map(|line| line.trim());
        // A closed pipe must not change the exit code.
        let _ = OutputArgs::print_json(&json!({
            "nodes": results,
            "unfenceable": unfenceable,
            "cephFromRecords": from_records,
            "notes": footnotes.collect::<Vec<_>>(),
        }));
        return Ok(has_passed);
    }
    for line in &dry_runs.footnotes {
        print_line(line);
    }
    if from_records {
        print_line(
            "Ceph's programs are not on PATH here, so its state is as Holdkeeper last recorded it.",
        );
    }
    let all = names.len();
    print_line(&format!("{unfenceable} of {all} nodes could not be fenced"));
    if failed_bmcs > 0 {
        print_line(&format!(
            "{failed_bmcs} of {} BMCs failed their check",
            power_checks.len()
        ));
    }
    Ok(has_passed)
}

/// Why the controller would start no fence, if it would not.
fn inactivity(state: &NodeState, flags: &Flags) -> Option<Wait> {
    let message = match Area::Fencing.mode(flags) {
        Mode::Active => return None,
        Mode::Waiting(wait) => return Some(wait),
        Mode::Off => "fencing.enabled is false",
        Mode::DryRun => "fencing.dry-run is true",
    };
    Some(reasons::NOT_ACTIVE.wait(state.objects.object_ref(), message))
}

fn lacks_program(ceph: &Result<CephState, CephError>) -> bool {
    matches!(ceph, Err(CephError::NoProgram(_)))
}

async fn list_all(
    client: &Client,
    nodes: Vec<Node>,
    pods: &Query,
) -> anyhow::Result<ListedObjects> {
    let mut lister = ListedObjects::default();
    lister.add(nodes);
    lister.add(client.list::<Pod>(pods).await?);
    add::<Claim>(client, &mut lister).await?;
    add::<Volume>(client, &mut lister).await?;
    add::<VolumeAttachment>(client, &mut lister).await?;
    add::<StorageClass>(client, &mut lister).await?;
    add::<Fence>(client, &mut lister).await?;
    add::<AddressRecord>(client, &mut lister).await?;
    add::<NetworkFence>(client, &mut lister).await?;
    add::<NetworkFenceClass>(client, &mut lister).await?;
    add::<AddonsNode>(client, &mut lister).await?;
    match client.list::<NodePower>(&Query::all()).await {
        // An earlier release has no such kind, and its roles no right to it.
        Err(error) if error.is_kind_missing() || error.code() == Some(403) => {}
        powers => lister.add(powers.context("cannot list NodePowers")?),
    }
    Ok(lister)
}

async fn read_flags(client: &Client) -> anyhow::Result<Flags> {
    let mut sources: Vec<FlagSource> = client.list(&client.extent_of::<FlagSource>()).await?;
    let data = sources.pop().map_or_else(Labels::default, |s| s.data);
    let switches: [&dyn AnyFlag; 2] = [Area::Fencing.enabled(), Area::Fencing.dry_run()];
    Ok(Flags::read(client.own_namespace(), &[FLAGS, &switches].concat(), &data).0)
}

/// Observes a node as the controller does. If Ceph's programs are not on PATH, the record is used.
async fn observe(
    name: &str,
    lister: &ListedObjects,
    connector: CephConnector<'_>,
    answers: &mut CephAnswers,
) -> anyhow::Result<NodeState> {
    let CephConnector { live, flags, .. } = connector;
    let mut state = NodeState::from_records(lister, live.own_namespace(), name, flags)?;
    let subject = state.objects.object_ref();
    let mut reachable = true;
    for system in &mut state.systems {
        let storage = &system.storage;
        if system.method != Ok(BlockMethod::Ceph) {
            system.monitors = ceph::monitor_addresses(storage, live).await;
            continue;
        }
        let id = (storage.driver.clone(), storage.cluster_id.clone());
        if !answers.contains_key(&id) {
            let ask = async { connector.open(storage).await?.state_with_daemons().await };
            answers.insert(id.clone(), ask.await);
        }
        let answer = answers.get(&id).filter(|answer| !lacks_program(answer));
        reachable &= matches!(answer, Some(Ok(_)));
        if let Some(answer) = answer.cloned() {
            system.ceph = Some(answer.map_err(|error| error.wait(subject.clone(), storage)));
        }
    }
    if !reachable || !ClientSurvey::is_due(&state) {
        return Ok(state);
    }

    let survey = ClientSurvey::take(state, lister, connector).await?;
    let sightings = plan::sightings(&survey);
    let mut state = survey.state;
    state.knowledge.sightings.extend(sightings);
    for (storage, error) in survey.clusters.into_values().filter_map(|it| it.failure) {
        for system in state.systems.iter_mut().filter(|s| s.storage.is(&storage)) {
            system.ceph = Some(Err(error.wait(subject.clone(), &storage)));
        }
    }
    Ok(state)
}

async fn add<T: View>(client: &Client, lister: &mut ListedObjects) -> anyhow::Result<()> {
    match client.list::<T>(&client.extent_of::<T>()).await {
        Err(error) if error.is_kind_missing() && T::KIND.is_foreign() => {}
        result => lister.add(result.with_context(|| format!("cannot list {}", T::KIND))?),
    }
    Ok(())
}

/// Whether the node can be fenced: the word for JSON, and the words for people.
fn verdict(preview: &BlockPlan) -> (&'static str, &'static str) {
    match (
        preview.gaps.is_empty(),
        preview.additions.is_empty() && !preview.powers_off,
    ) {
        (true, true) => ("NotNeeded", "needs no fence"),
        (true, false) => ("Fenceable", "can be fenced"),
        (false, false) => ("Partial", "can be fenced only in part"),
        (false, true) => ("Unfenceable", "cannot be fenced"),
    }
}

fn to_json(state: &NodeState, preview: &BlockPlan, power: Option<&PowerCheck>) -> Value {
    let remarks = [&*preview.remarks, &preview.side_effects].concat();
    let mut node = json!({
        "name": state.objects.name,
        "verdict": verdict(preview).0,
        "blocks": preview.additions,
        "gaps": preview.gaps,
        "remarks": remarks,
        "unfencedDrivers": state.objects.usage.other_drivers,
    });
    if let Some(PowerCheck { url, outcome }) = power {
        node["power"] =
            json!({"url": url, "used": preview.powers_off, "problem": outcome.as_ref().err()});
    }
    node
}

fn print(state: &NodeState, preview: &BlockPlan, power: Option<&PowerCheck>) {
    let (_, verdict) = verdict(preview);
    print_line(&format!("{}: {verdict}", state.objects.name));
    for block in &preview.additions {
        let (entries, storage) = (join(block.entries()), &block.storage);
        let via = match &block.via {
            Route::Ceph { .. } => "ceph".to_owned(),
            Route::NetworkFence { class: None, .. } => "network-fence".to_owned(),
            Route::NetworkFence {
                class: Some(class), ..
            } => format!("network-fence, class {class}"),
        };
        print_line(&format!("  block {entries} in {storage} through {via}"));
    }
    if let Some(PowerCheck { url, outcome }) = power {
        print_line(&match outcome {
            Ok(()) if preview.powers_off => format!("  power off through {url}"),
            Ok(()) => format!("  the BMC at {url} is ready"),
            Err(_) => format!("  the BMC at {url} cannot be used"),
        });
    }
    let unneeded = power
        .and_then(|it| it.outcome.as_ref().err())
        .filter(|it| !preview.gaps.contains(it));
    for gap in preview.gaps.iter().chain(unneeded) {
        print_line(&format!("  {}: {}", gap.reason, gap.message));
        print_line(&format!("    {}", gap.remedy));
    }
    for remark in preview.remarks.iter().chain(&preview.side_effects) {
        print_line(&format!("  {}: {}", remark.reason, remark.message));
    }
    let others = &state.objects.usage.other_drivers;
    if !others.is_empty() && !preview.powers_off {
        let others = join(others);
        print_line(&format!("  no fence covers the volumes of {others}"));
    }
}

//! `holdkeeper fence node`: creates a NodeFence, and follows it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Context as _;
use holdkeeper_api::fencing::{
    Fence, FenceTrigger, Phase, PowerMode, PowerState, TRIGGER, parse_host,
};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Area, FlagValue, Key, Meta, Severity, TimeSpan, View};
use holdkeeper_runtime::{Client, FlagSource, Query, Write};
use serde_json::json;

use super::print::print_line;
use crate::{plan, reasons};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// The node to fence
    node: String,
    /// Block these hosts instead of the recorded addresses
    #[arg(long = "address", value_delimiter = ',', value_parser = parse_host, value_name = "IP")]
    addresses: Vec<IpAddr>,
    /// Go on although the node is Ready, or the fence partial
    #[arg(long)]
    force: bool,
    /// Power the machine off through its NodePower. A Ready node also needs --force
    #[arg(long)]
    power: bool,
    /// How long to wait; 0 returns once the NodeFence exists
    #[arg(long, default_value = "2m", value_parser = TimeSpan::parse, value_name = "DURATION")]
    timeout: TimeSpan,
}

/// The node name in `a`, or in `node/a` as kubectl prints it.
pub fn name_of(typed: &str) -> String {
    let typed = typed.trim().to_lowercase();
    typed.strip_prefix("node/").unwrap_or(&typed).to_owned()
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<bool> {
    let key = request(client, &args).await?;
    let inactivity = FlagSource::inactivity(client, Area::Fencing).await;
    if let Some(cause) = &inactivity {
        print_line(&format!("The NodeFence stays, and waits: {cause}."));
    }
    if args.timeout.0.is_zero() {
        return Ok(true);
    }
    if inactivity.is_some() {
        return Ok(false);
    }
    let followed = tokio::time::timeout(args.timeout.0, follow(client, &key)).await;
    followed.map_err(|_| {
        let timeout = args.timeout;
        anyhow::anyhow!(
            "not fenced after {timeout}; is Holdkeeper running? The NodeFence {key} stays"
        )
    })?
}

/// Creates a NodeFence, or patches the node's open one.
async fn request(client: &Client, args: &Args) -> anyhow::Result<Key> {
    let name = name_of(&args.node);
    let node = client.get::<Node>(&Key::cluster(&*name)).await?;
    let node = node.with_context(|| format!("there is no Node {name:?}"))?;
    let mut fences: Vec<Fence> = client.list(&Query::all()).await?;
    fences.retain(|fence| fence.spec.node_name == name);

    let mut spec = json!({"nodeName": name});
    if args.force {
        spec["force"] = json!(true);
    }
    if args.power {
        spec["power"] = json!(PowerMode::Always);
    }
    if !args.addresses.is_empty() {
        spec["addresses"] = json!(args.addresses);
    }
    let mut own = fences.iter().filter(|fence| fence.is_about(&node.meta.uid));
    let open = own.find(|fence| fence.is_open());
    let (key, write) = if let Some(fence) = open {
        let has_power = fence.spec.power == Some(PowerMode::Always);
        let would_add_up = args.force != args.power
            && (args.force || fence.spec.force)
            && (args.power || has_power);
        anyhow::ensure!(
            !(would_add_up && node.is_ready()),
            "with what the NodeFence {} already asks for, this would power off a Ready node; pass both --force and --power, or delete it",
            fence.name()
        );
        let mut patch = json!({"spec": spec});
        if args.power {
            // Otherwise the end of the fence's first cause would cancel the power-off.
            patch["metadata"] = json!({"labels": {TRIGGER: FenceTrigger::Request.name()}});
        }
        let write = Write::patch(fence.target(), patch).at_any_version();
        (fence.key().clone(), write)
    } else {
        let key = Key::cluster(plan::next_name(&node, fences.iter()));
        let manifest =
            json!({"metadata": {"labels": {Meta::EXCLUDE_FROM_BACKUP: "true"}}, "spec": spec});
        (key.clone(), Write::create(Fence::KIND, &key, manifest))
    };
    client.write(write).await?;
    print_line(&format!("nodefence/{key}"));
    Ok(key)
}

/// Polls the NodeFence and prints its waits. True once the node is tainted, false if it is blocked.
async fn follow(client: &Client, key: &Key) -> anyhow::Result<bool> {
    let mut printed = BTreeSet::new();
    loop {
        let fence = client.get::<Fence>(key).await?;
        let fence = fence.context("the NodeFence was deleted")?;
        let standing = &fence.status.standing;
        if standing.observed_generation == Some(fence.meta.lifecycle.generation) {
            for wait in &standing.waits {
                if wait.severity != Severity::Note && printed.insert(wait.message.clone()) {
                    print_line(&format!("{}: {}", wait.reason, wait.message));
                }
            }
            let node = &fence.spec.node_name;
            let is_off = fence
                .power()
                .is_some_and(|record| record.state >= PowerState::Off);
            // While power is at work, a backend that fails does not stop the fence.
            let is_powering = standing
                .waits
                .iter()
                .any(|wait| wait.is(&reasons::POWERING_OFF) || wait.is(&reasons::OWN_NODE));
            let mut waits = standing
                .waits
                .iter()
                .filter(|wait| !(is_off || is_powering) || reasons::is_about_bmc(wait));
            if let Some(blocked) = waits.find(|wait| wait.severity == Severity::Blocked) {
                print_line(&format!(
                    "The NodeFence stays, and waits. {}",
                    blocked.remedy
                ));
                return Ok(false);
            }
            anyhow::ensure!(fence.is_open(), "the NodeFence was released");
            if fence.phase() != Phase::Fencing
                && (standing.is_ready() || is_off)
                && fence.status.details.tainted
                && !standing.waits.iter().any(|it| it.is(&reasons::TAINTING))
            {
                let condition = standing.condition(plan::FENCED);
                let outcome = condition.map(|condition| condition.message.as_str());
                let state = match fence.phase() {
                    Phase::AwaitingReboot => "has had its taint removed, and awaits a reboot",
                    _ => "is out of service",
                };
                print_line(&format!("{node} {state}: {}", outcome.unwrap_or_default()));
                return Ok(true);
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

//! `holdkeeper update check`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::{GateState, PodGate, UpdateGroup};
use holdkeeper_api::{Text, View};
use holdkeeper_runtime::{Client, OutputArgs, Query};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::group::{GateArgs, GroupArg, print_lines, read_flags};
use crate::live::list;

/// The most blocking pods that one line names.
const MAX_NAMED: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    group: GroupArg,
    #[command(flatten)]
    gates: GateArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct GateResult<'a> {
    name: &'a str,
    state: GateState,
    message: String,
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<ExitCode> {
    let group = options.group.read(client).await?;
    let flags = read_flags(client).await?;
    let readings = options.gates.measure(&group, &flags, client).await?;
    let verdicts = readings.judge(&group, None, &flags, Timestamp::now());
    let mut results = Vec::new();
    for gate in &group.spec.gates {
        let verdict = verdicts.iter().find(|it| it.gate.name == gate.name);
        let (state, message) = match (verdict, &gate.pods) {
            // One measurement cannot tell for how long a gate has been open.
            (Some(verdict), _) => {
                let wait = verdict.wait.as_ref().filter(|_| !verdict.is_pending);
                (
                    verdict.state,
                    wait.map(|wait| wait.message.clone()).unwrap_or_default(),
                )
            }
            (None, Some(pods)) => check_pods(pods, &group, client)
                .await
                .unwrap_or_else(|error| (GateState::Unknown, format!("{error:#}"))),
            (None, None) => (GateState::Unknown, "the gate measures nothing".to_owned()),
        };
        results.push(GateResult {
            name: &gate.name,
            state,
            message,
        });
    }

    let is_open = results.iter().all(|it| it.state == GateState::Open);
    if options.output.is_json() {
        OutputArgs::print_json(&json!({"group": group.name(), "open": is_open, "gates": results}))?;
    } else if results.is_empty() {
        print_lines([format!("{} has no gates.", group.object_ref())])?;
    } else {
        let width = results.iter().map(|it| it.name.len()).max().unwrap_or(0);
        print_lines(results.iter().map(|it| {
            let line = format!(
                "{:width$}  {:7}  {}",
                it.name,
                format!("{:?}", it.state),
                it.message
            );
            line.trim_end().to_owned()
        }))?;
    }
    Ok(ExitCode::from(u8::from(!is_open)))
}

/// Closed if it would hold back any of the group's nodes.
async fn check_pods(
    gate: &PodGate,
    group: &UpdateGroup,
    client: &Client,
) -> anyhow::Result<(GateState, String)> {
    let mut queries: Vec<_> = gate
        .namespaces
        .iter()
        .map(|it| Query::in_namespace(it))
        .collect();
    queries.extend(queries.is_empty().then(Query::all));
    let mut by_node = BTreeMap::<Text, Pod>::new();
    for query in queries {
        let labels = gate.selector.match_labels.iter();
        let query = labels.fold(query, |query, (key, value)| query.labelled(key, value));
        let pods = client
            .list_where(&query, |pod| gate.is_closed_by(pod))
            .await?;
        by_node.extend(
            pods.into_iter()
                .filter_map(|pod| Some((pod.node.as_deref()?.into(), pod))),
        );
    }
    let nodes: Vec<Arc<Node>> = list(client, &Query::all()).await?;
    let members = nodes.iter().filter(|node| group.spec.selects(node));
    let held: Vec<_> = members
        .filter_map(|node| {
            Some(format!(
                "{} runs {}",
                node.name(),
                by_node.get(node.name())?.key()
            ))
        })
        .collect();
    Ok(match held.len() {
        0 => (GateState::Open, String::new()),
        1..=MAX_NAMED => (GateState::Closed, held.join(", ")),
        more => (
            GateState::Closed,
            format!(
                "{}, and {} more nodes",
                held[..MAX_NAMED].join(", "),
                more - MAX_NAMED
            ),
        ),
    })
}

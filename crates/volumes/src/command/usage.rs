//! `holdkeeper usage`. Samples and forecasts exist only in the leader's memory, so it reads them
//! from the leader's metrics.

use std::collections::BTreeMap;
use std::io::{self, Write as _};
use std::process::ExitCode;

use anyhow::Context as _;
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Key, Quantity, Text, View};
use holdkeeper_runtime::{
    ClusterArgs, FlagSource, OutputArgs, Query, SHARED_FLAGS, leader_metrics,
};
use serde::Serialize;
use serde_json::json;

use crate::flags::FLAGS;
use crate::usage::sample::{count, size_of_bytes};
use crate::usage::settings::Settings;
use crate::usage_metrics::{FULL_IN, MAX_SIZE, MAX_SIZE_IN, USED_RATIO};

#[derive(clap::Args)]
pub struct UsageArgs {
    /// The claims' namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Shows the claims of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: Text,
    claim: Text,
    policy: Text,
    size: Option<Quantity>,
    used_ratio: Option<f64>,
    inodes_used_ratio: Option<f64>,
    max_size: Option<Quantity>,
    full_in_seconds: Option<f64>,
    max_size_in_seconds: Option<f64>,
}

impl UsageArgs {
    pub async fn execute(self, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
        let client = cluster.connect().await?;
        let flags = FlagSource::read(&client, &[FLAGS, SHARED_FLAGS].concat()).await;
        // The leader may be running on an earlier, valid value, so only a source that is off counts.
        if let Ok(Err(wait)) = flags.map(|flags| Settings::read(&flags, client.own_namespace()))
            && wait.is(&crate::reasons::USAGE_SOURCE_OFF)
        {
            anyhow::bail!("{}. {}", wait.message, wait.remedy);
        }
        let namespace = self.namespace.as_deref().map(str::trim);
        let namespace = Some(namespace.unwrap_or(client.default_namespace()));
        let namespace = namespace.filter(|_| !self.all_namespaces);
        let mut rows = rows(&leader_metrics(&client).await?);
        rows.retain(|key, _| namespace.is_none_or(|namespace| key.namespace == namespace));
        let query = namespace.map_or_else(Query::all, Query::in_namespace);
        let claims = client.list_where(&query, |claim: &Claim| rows.contains_key(claim.key()));
        for claim in claims.await.context("cannot list the claims")? {
            rows.entry(claim.key().clone())
                .and_modify(|row| row.size = Some(claim.capacity));
        }
        let rows = soonest_first(rows);
        if self.output.is_json() {
            OutputArgs::print_json(&json!({"claims": rows}))?;
        } else if rows.is_empty() {
            let place = namespace
                .map(|it| format!(" in the namespace {it}"))
                .unwrap_or_default();
            writeln!(io::stdout(), "No bound claim{place} has autoGrow.")?;
        } else {
            for line in table(&rows, self.all_namespaces) {
                writeln!(io::stdout(), "{}", OutputArgs::plain_line(&line))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Reads our own series, whose labels are names of objects and so need no escapes.
fn rows(metrics: &str) -> BTreeMap<Key, Row> {
    let mut rows = BTreeMap::<Key, Row>::new();
    let names = [
        USED_RATIO.name,
        FULL_IN.name,
        MAX_SIZE_IN.name,
        MAX_SIZE.name,
    ];
    let series = metrics.lines().filter_map(|line| {
        let (name, rest) = line
            .split_once('{')
            .filter(|(name, _)| names.contains(name))?;
        let (labels, value) = rest.split_once('}')?;
        Some((name, labels, value.trim().parse::<f64>().ok()?))
    });
    for (name, labels, value) in series {
        let label = |wanted: &str| {
            let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
            let value = pairs.find_map(|(name, value)| (name == wanted).then_some(value));
            Text::from(value.unwrap_or_default().trim_matches('"'))
        };
        let key = Key::new(label("namespace"), label("claim"));
        let row = rows.entry(key).or_insert_with(|| Row {
            namespace: label("namespace"),
            claim: label("claim"),
            policy: label("policy"),
            ..Row::default()
        });
        match name {
            _ if name == MAX_SIZE.name => row.max_size = count(value).map(size_of_bytes),
            _ if name == FULL_IN.name => row.full_in_seconds = Some(value),
            _ if name == MAX_SIZE_IN.name => row.max_size_in_seconds = Some(value),
            _ if label("resource") == "inodes" => row.inodes_used_ratio = Some(value),
            _ => row.used_ratio = Some(value),
        }
    }
    rows
}

/// Claims without a forecast come last, the fullest first.
fn soonest_first(rows: BTreeMap<Key, Row>) -> Vec<Row> {
    let mut rows: Vec<_> = rows.into_values().collect();
    let full_in = |row: &Row| row.full_in_seconds.unwrap_or(f64::INFINITY);
    let used = |row: &Row| row.used_ratio.unwrap_or(-1.0);
    rows.sort_by(|a, b| {
        full_in(a)
            .total_cmp(&full_in(b))
            .then(used(b).total_cmp(&used(a)))
    });
    rows
}

fn table(rows: &[Row], with_namespace: bool) -> Vec<String> {
    let header = [
        "NAMESPACE",
        "CLAIM",
        "SIZE",
        "USED",
        "INODES",
        "MAX SIZE",
        "FULL IN",
        "MAX SIZE IN",
    ];
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let percent = |ratio: f64| format!("{:.0}%", ratio * 100.0);
    let mut cells = vec![header.map(String::from)];
    cells.extend(rows.iter().map(|row| {
        [
            row.namespace.to_string(),
            row.claim.to_string(),
            or_dash(row.size.map(String::from)),
            row.used_ratio.map_or_else(|| "unknown".to_owned(), percent),
            or_dash(row.inodes_used_ratio.map(percent)),
            or_dash(row.max_size.map(String::from)),
            or_dash(row.full_in_seconds.map(roughly)),
            or_dash(row.max_size_in_seconds.map(roughly)),
        ]
    }));
    let widths: [_; 8] =
        std::array::from_fn(|column| cells.iter().map(|row| row[column].len()).fold(0, Ord::max));
    let line = |row: &[String; 8]| {
        let columns = row.iter().zip(widths).skip(usize::from(!with_namespace));
        let columns: Vec<_> = columns
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        columns.join("  ").trim_end().to_owned()
    };
    cells.iter().map(line).collect()
}

/// A time in its largest unit that gives at least 2.
fn roughly(seconds: f64) -> String {
    let seconds = count(seconds).unwrap_or_default();
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) = units
        .into_iter()
        .find(|(length, _)| seconds >= 2 * length)
        .unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_claim_that_fills_soonest_comes_first() {
        let metrics = r#"# HELP holdkeeper_volume_used_ratio text
holdkeeper_volume_claim_state{namespace="n",policy="p",claim="other",state="InSync"} 1
holdkeeper_volume_max_size_bytes{namespace="n",policy="p",claim="a"} 1073741824
holdkeeper_volume_used_ratio{namespace="n",policy="p",claim="b",resource="bytes"} 0.7
holdkeeper_volume_used_ratio{namespace="n",policy="p",claim="c",resource="bytes"} 0.2
holdkeeper_volume_used_ratio{namespace="n",policy="p",claim="c",resource="inodes"} 0.01
holdkeeper_volume_full_in_seconds{namespace="n",policy="p",claim="c"} 10800.5
"#;
        let expected = [
            "CLAIM  SIZE  USED     INODES  MAX SIZE  FULL IN  MAX SIZE IN",
            "c      -     20%      1%      -         3h       -",
            "b      -     70%      -       -         -        -",
            "a      -     unknown  -       1Gi       -        -",
        ];
        assert_eq!(table(&soonest_first(rows(metrics)), false), expected);
    }
}

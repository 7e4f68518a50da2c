//! `holdkeeper backup coverage`, and the same for one claim in `holdkeeper explain`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::ensure;
use holdkeeper_api::{Key, ObjectRef, Text, View};
use holdkeeper_runtime::{ClusterArgs, OutputArgs, Query, Reader};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::list::age;
use super::print::{print_line, table};
use crate::coverage::{Coverage, Survey, survey};
use crate::flags;
use crate::namespace::Namespace;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The claims' namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS", value_parser = |text: &str| flags::namespace(text.trim()))]
    namespace: Option<Text>,
    /// Judges the claims of every namespace, whatever --namespace says
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    coverage: Coverage,
    last_good_backup: Option<LastGood>,
    note: Option<String>,
}

#[derive(Serialize)]
struct LastGood {
    #[serde(flatten)]
    object: ObjectRef,
    time: Timestamp,
}

pub async fn print(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<ExitCode> {
    let client = cluster.connect().await?;
    let namespace = options.namespace.as_deref();
    let namespace = namespace.unwrap_or(client.default_namespace());
    let only = (!options.all_namespaces).then_some(namespace);
    let claims = only.map_or_else(Query::all, Query::in_namespace);
    let survey = survey(only, &claims, &client).await?;
    let rows = rows(&survey);
    // A mistyped namespace has no unprotected claim either.
    if only.is_some() && rows.is_empty() {
        let found = client.get::<Namespace>(&Key::cluster(namespace)).await;
        let is_absent = matches!(found, Ok(None));
        ensure!(!is_absent, "there is no namespace {namespace}");
    }

    let mut counts = BTreeMap::<_, usize>::new();
    for row in &rows {
        *counts.entry(row.coverage).or_default() += 1;
    }
    if options.output.is_json() {
        let (max_age, caveats) = (survey.max_age, &survey.caveats);
        let report =
            json!({"maxAge": max_age, "counts": counts, "claims": rows, "caveats": caveats});
        OutputArgs::print_json(&report)?;
    } else {
        for line in lines(&rows, &counts, survey.now)
            .iter()
            .chain(&survey.caveats)
        {
            print_line(line)?;
        }
    }
    Ok(if counts.keys().all(|coverage| coverage.is_enough()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// A claim's coverage and its last good backup, a sentence each. Empty if the claim is not bound, or
/// cannot be read.
pub async fn describe_coverage(claim: &Key, reader: &Reader) -> Vec<String> {
    let query = Query::in_namespace(&claim.namespace).with_field("metadata.name", &claim.name);
    let Ok(survey) = survey(Some(&claim.namespace), &query, reader).await else {
        return Vec::new();
    };
    let mut facts = Vec::new();
    for row in rows(&survey) {
        let note = row.note.map(|note| format!(" ({note})"));
        let (coverage, note) = (row.coverage, note.unwrap_or_default());
        facts.push(format!("backup coverage: {coverage}{note}"));
        match row.last_good_backup {
            Some(LastGood { object, time }) => facts.push(format!(
                "last good backup: {object}, of {time} ({} ago)",
                age(time, survey.now)
            )),
            None if coverage == Coverage::Unknown => {}
            None => facts.push("last good backup: none".to_owned()),
        }
    }
    facts
}

fn rows(survey: &Survey) -> Vec<Row<'_>> {
    let judged = survey.verdicts.iter().map(|(claim, verdict)| Row {
        namespace: &claim.key().namespace,
        name: claim.name(),
        coverage: verdict.coverage(),
        last_good_backup: verdict.last_good.as_ref().map(|backup| LastGood {
            object: backup.object_ref(),
            time: backup.started(),
        }),
        note: verdict.note(),
    });
    let undecodable = survey.undecodable.iter().map(|key| Row {
        namespace: &key.namespace,
        name: &key.name,
        coverage: Coverage::Unknown,
        last_good_backup: None,
        note: Some("it cannot be decoded".to_owned()),
    });
    judged.chain(undecodable).collect()
}

fn lines(rows: &[Row<'_>], counts: &BTreeMap<Coverage, usize>, now: Timestamp) -> Vec<String> {
    if rows.is_empty() {
        return vec!["no claim is bound".to_owned()];
    }
    let cells = rows.iter().map(|row| {
        let last = row.last_good_backup.as_ref();
        [
            row.namespace.to_owned(),
            row.name.to_owned(),
            row.coverage.to_string(),
            last.map_or("-".to_owned(), |it| format!("{} ago", age(it.time, now))),
            row.note.clone().unwrap_or_default(),
        ]
    });
    let header = ["NAMESPACE", "CLAIM", "COVERAGE", "LAST BACKUP", "NOTE"];
    let counts = counts.iter().map(|(name, count)| format!("{count} {name}"));
    let mut lines = table(header, cells);
    lines.push(counts.collect::<Vec<_>>().join(", "));
    lines
}

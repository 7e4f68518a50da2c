//! `holdkeeper backup list`.

use anyhow::ensure;
use holdkeeper_api::backups::{BackupSchedule, keys};
use holdkeeper_api::{Quantity, Text, Uid};
use holdkeeper_runtime::{ClusterArgs, OutputArgs};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::args::ScheduleArgs;
use super::print::{print_line, table};
use super::runs;
use crate::catalog::StoredRun;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    schedule: ScheduleArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    slot: Timestamp,
    request: Option<&'a Text>,
    result: RunState,
    /// Why it is incomplete.
    cause: Option<&'a str>,
    size: Option<Quantity>,
    held: bool,
    /// The values of its holds.
    holds: Vec<&'a str>,
    verified: Option<Timestamp>,
    /// Its VolumeGroupSnapshot or Velero Backup.
    backup: Option<&'a Text>,
    snapshots: Vec<SnapshotRow<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotRow<'a> {
    name: &'a Text,
    claim: &'a Text,
    #[serde(rename = "claimUID")]
    claim_uid: Option<&'a Uid>,
    restore_size: Option<Quantity>,
    held: bool,
    problem: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum RunState {
    Complete,
    Running,
    Incomplete,
}

pub async fn print(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let key = options.schedule.key(&client);
    let schedule = client.get::<BackupSchedule>(&key).await?;
    let catalog = runs::read(&key, &client).await?;
    ensure!(
        schedule.is_some() || !catalog.runs.is_empty(),
        "the namespace {} has no BackupSchedule {}, and no backups of one",
        key.namespace,
        key.name
    );
    let open = schedule.iter().flat_map(|it| &it.status.details.runs);
    let open: Vec<_> = open.map(|run| run.slot).collect();
    let rows = catalog.runs.iter().rev().map(|run| Row::of(run, &open));
    let rows: Vec<_> = rows.collect();
    if options.output.is_json() {
        let list = json!({"namespace": key.namespace, "schedule": key.name, "runs": rows});
        return Ok(OutputArgs::print_json(&list)?);
    }
    if rows.is_empty() {
        return print_line(&format!("{key} has no backups yet"));
    }
    let lines = lines(&rows, Timestamp::now());
    lines.iter().try_for_each(|line| print_line(line))
}

fn lines(rows: &[Row<'_>], now: Timestamp) -> Vec<String> {
    let header = [
        "SLOT", "AGE", "RESULT", "CLAIMS", "SIZE", "HELD", "VERIFIED", "NOTE",
    ];
    table(header, rows.iter().map(|row| row.cells(now)))
}

impl<'a> Row<'a> {
    fn of(run: &'a StoredRun, open: &[Timestamp]) -> Self {
        let held = run.objects().filter(|backup| backup.is_held());
        let holds = held.filter_map(|backup| {
            let (labels, annotations) = (&backup.meta.labels, &backup.meta.annotations);
            annotations.get(keys::HOLD).or(labels.get(keys::HOLD))
        });
        let mut holds: Vec<_> = holds.collect();
        holds.sort_unstable();
        holds.dedup();
        let held = run.held() >= run.snapshots.len().max(1);
        let snapshots = run.snapshots.iter().map(|snapshot| SnapshotRow {
            name: snapshot.backup.name(),
            claim: &snapshot.claim,
            claim_uid: snapshot.claim_uid.as_ref(),
            restore_size: snapshot.restore_size,
            held: held || snapshot.backup.is_held(),
            problem: snapshot.problem.as_deref(),
        });
        Self {
            slot: run.slot,
            request: run.request.as_ref(),
            result: match run.incomplete {
                None => RunState::Complete,
                Some(_) if open.contains(&run.slot) => RunState::Running,
                Some(_) => RunState::Incomplete,
            },
            cause: run.incomplete.as_deref(),
            size: run.size().filter(|size| *size > Quantity::ZERO),
            held,
            holds,
            verified: run.verified(),
            backup: run.group.as_ref().map(|group| group.name()),
            snapshots: snapshots.collect(),
        }
    }

    fn cells(&self, now: Timestamp) -> [String; 8] {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let held = match (self.held, self.holds.is_empty()) {
            (true, _) => "yes",
            (false, false) => "partly",
            (false, true) => "-",
        };
        let reasons = self.holds.iter().copied().filter(|hold| *hold != "true");
        let notes: Vec<_> = self.cause.into_iter().chain(reasons).collect();
        let claims = self.snapshots.len();
        [
            self.slot.to_string(),
            age(self.slot, now),
            format!("{:?}", self.result),
            or_dash((claims > 0).then(|| claims.to_string())),
            or_dash(self.size.map(|size| size.to_string())),
            held.to_owned(),
            or_dash(self.verified.map(|time| format!("{} ago", age(time, now)))),
            notes.join("; "),
        ]
    }
}

/// In the largest unit of which at least two have passed.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(time).as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let fitting = units.into_iter().find(|(unit, _)| seconds >= 2 * unit);
    let (unit, letter) = fitting.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / unit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::tests::{annotated, catalog, hour, snapshot};

    #[test]
    fn shows_each_runs_result_holds_and_verification() {
        let proven = |claim| {
            let held = annotated(snapshot(claim, 1), keys::HOLD, "before the upgrade");
            annotated(held, keys::VERIFIED, hour(8))
        };
        let held = annotated(snapshot("a", 2), keys::HOLD, "true");
        let rest = [snapshot("b", 2), snapshot("a", 3), snapshot("a", 4)];
        let catalog = catalog(&[[proven("a"), proven("b"), held], rest].concat(), &[]);
        let rows = catalog.runs.iter().map(|run| Row::of(run, &[hour(4)]));
        assert_eq!(
            lines(&rows.collect::<Vec<_>>(), hour(9)),
            [
                "SLOT                   AGE   RESULT       CLAIMS   SIZE   HELD     VERIFIED   NOTE",
                "2026-04-01T01:00:00Z   8h    Complete     2        2Gi    yes      60m ago    before the upgrade",
                "2026-04-01T02:00:00Z   7h    Complete     2        2Gi    partly   -",
                "2026-04-01T03:00:00Z   6h    Incomplete   1        1Gi    -        -          only 1 of 2 claims have a snapshot",
                "2026-04-01T04:00:00Z   5h    Running      1        1Gi    -        -          only 1 of 2 claims have a snapshot",
            ]
        );
    }
}

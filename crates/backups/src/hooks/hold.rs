//! One hold, from its first command to its last.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};
use holdkeeper_api::backups::keys;
use holdkeeper_api::k8s::{Pod, PodPhase};
use holdkeeper_api::{Target, Text, TimeSpan, View, truncate};
use holdkeeper_runtime::{Cache, Client, readable};
use tokio::select;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::annotations::Hook;
use super::hooked_pod::HookedPod;
use super::live_pod::LivePod;
use super::pod_hold::{PodHold, Thaw};
use super::problem::{Cause, Problem};
use super::record::HeldPod;
use super::tasks::HoldReport;
use super::{cuts, guard};
use crate::consistency::Consistency;
use crate::new_backup::NewBackup;

/// How long it may take to start the guards: as long as the hold may, within these bounds.
const START_LIMITS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));
/// Half of what the annotations of one object may hold.
const MAX_JOINED_OUTPUT_BYTES: usize = 128 * 1024;

/// Everything that a hold's task needs.
pub struct HoldJob {
    /// At least one.
    pods: Vec<HookedPod>,
    /// The names of the unit's running pods, with or without a hook.
    running: BTreeSet<Text>,
    backups: Vec<NewBackup>,
    max_hold: Duration,
    /// The deadline on record counts from here.
    planned: Instant,
    client: Client,
    cache: Cache,
}

impl HoldJob {
    pub fn new(
        pods: Vec<HookedPod>,
        running: &[LivePod],
        mut backups: Vec<NewBackup>,
        max_hold: Duration,
        (client, cache): (&Client, &Cache),
    ) -> Self {
        // The others stay `Crash`.
        for backup in backups.iter_mut().filter(|it| has_hook(it, &pods)) {
            let annotations = &mut backup.manifest["metadata"]["annotations"];
            annotations[keys::CONSISTENCY] = Consistency::Pending.as_str().into();
        }
        Self {
            pods,
            running: running.iter().map(|pod| pod.name().into()).collect(),
            backups,
            max_hold,
            planned: Instant::now(),
            client: client.clone(),
            cache: cache.clone(),
        }
    }

    /// The pods, as they go on record.
    pub fn held_pods(&self) -> Vec<HeldPod> {
        self.pods.iter().map(HookedPod::held).collect()
    }

    /// The time after which none of its guards is running.
    pub fn longest_duration(&self) -> TimeSpan {
        TimeSpan(
            self.start_limit()
                .saturating_add(self.max_hold + guard::GRACE),
        )
    }

    /// The time by which the commands that hold nothing have ended, and the guards have started.
    fn start_limit(&self) -> Duration {
        let once = self.pods.iter().filter_map(|hooked| match &hooked.hook {
            Hook::Once(command) => Some(command.timeout.unwrap_or(self.max_hold)),
            _ => None,
        });
        let guards = self.max_hold.clamp(START_LIMITS.0, START_LIMITS.1);
        once.max().unwrap_or_default().saturating_add(guards)
    }

    /// Ends with every pod released, also if `stopping` is cancelled.
    pub async fn run(self, stopping: CancellationToken) -> HoldReport {
        let mut report = self.hold(stopping).await;
        // One pod's `on-error: Continue` does not speak for the others, whose holds it has ended.
        let is_tolerant = |it: &HookedPod| it.hook.commands().any(|command| command.is_tolerant);
        if let Err(problem) = &mut report.result {
            problem.is_tolerated &= self.pods.iter().all(is_tolerant);
        }
        report
    }

    async fn hold(&self, stopping: CancellationToken) -> HoldReport {
        let mut report = HoldReport::new(self.unguarded_by_probe());
        let limit = self.start_limit().saturating_sub(self.planned.elapsed());
        let prepared = stopping
            .run_until_cancelled(timeout(limit, self.prepare()))
            .await;
        let mut holds = match prepared {
            Some(Ok(Ok(connected))) => {
                let (holds, warnings): (Vec<_>, Vec<_>) = connected.into_iter().unzip();
                report.unguarded = warnings.into_iter().flatten().next().or(report.unguarded);
                holds
            }
            Some(Ok(Err(problem))) => return report.failed(problem),
            Some(Err(_)) => return report.failed(self.problem("the hooks did not start in time")),
            None => return report.failed(self.problem("Holdkeeper is stopping")),
        };

        let began = Instant::now();
        let expires = began + self.max_hold;
        let cut = select! {
            biased;
            () = stopping.cancelled() => Some(Err(self.problem("Holdkeeper is stopping"))),
            () = sleep_until(expires), if !holds.is_empty() => None,
            cut = self.hold_and_cut(&mut holds) => Some(cut),
        };
        let mut result = cut.unwrap_or_else(|| {
            let slowest = holds.iter().min_by_key(|hold| hold.is_ready());
            Err(slowest.map_or_else(|| self.problem("the hold expired"), PodHold::expiry))
        });

        let pods: Vec<_> = holds.iter().map(|hold| hold.hooked).collect();
        let releases = join_all(holds.into_iter().map(|hold| hold.release(expires))).await;
        report.held_for = Some(began.elapsed()).filter(|_| !pods.is_empty());
        let mut outputs = Vec::new();
        for (hooked, release) in pods.into_iter().zip(releases) {
            let held = hooked.held();
            report.after_has_failed |= release.thaw == Thaw::Failed;
            match release.thaw {
                Thaw::Done => {}
                Thaw::Failed => report.unthawed.push(HeldPod {
                    container: None,
                    ..held
                }),
                Thaw::Unknown => report.unthawed.push(held),
            }
            match release.result {
                Ok(output) => outputs.extend(output.map(|output| (hooked, output))),
                Err(problem) => result = result.and(Err(problem)),
            }
        }
        let snapshots = match result {
            Ok(snapshots) => self.check_pods().await.map(|()| snapshots),
            Err(problem) => Err(problem),
        };
        report.result = snapshots.map(|snapshots| {
            let all = snapshots.into_iter().zip(&self.backups);
            let hooked = all.filter(|(_, backup)| has_hook(backup, &self.pods));
            hooked
                .map(|(snapshot, backup)| (snapshot, output_for(backup, &outputs)))
                .collect()
        });
        report
    }

    /// Runs the commands that hold nothing, and starts the guards.
    async fn prepare(&self) -> Result<Vec<(PodHold<'_>, Option<Problem>)>, Problem> {
        try_join_all(self.pods.iter().map(|hooked| self.run_once(hooked))).await?;
        let holding = self
            .pods
            .iter()
            .filter(|it| it.hook.thawing_command().is_some());
        let connect = |hooked| PodHold::connect(hooked, self.max_hold, &self.client);
        let holds = try_join_all(holding.map(connect)).await?;
        // An exec has no precondition, so it may have reached a pod's successor.
        self.check_pods().await?;
        Ok(holds)
    }

    async fn run_once(&self, hooked: &HookedPod) -> Result<(), Problem> {
        let Hook::Once(command) = &hooked.hook else {
            return Ok(());
        };
        let limit = command.timeout.unwrap_or(self.max_hold);
        let stream = hooked.run(command, limit, &self.client).await?;
        if stream.seen.is_clean_release() {
            return Ok(());
        }
        Err(hooked.failure("before", command, &stream.seen))
    }

    /// Holds the pods, creates the snapshots, and returns them once all are cut.
    async fn hold_and_cut(&self, holds: &mut [PodHold<'_>]) -> Result<Vec<Target>, Problem> {
        try_join_all(holds.iter_mut().map(PodHold::begin)).await?;
        let holds_nothing = holds.is_empty();
        let cut = async {
            let create = |backup| cuts::create(backup, &self.client);
            let snapshots = try_join_all(self.backups.iter().map(create)).await?;
            for snapshot in snapshots.iter().filter(|_| !holds_nothing) {
                cuts::await_cut(snapshot, &self.cache).await?;
            }
            Ok(snapshots)
        };
        let mut interruptions: FuturesUnordered<_> =
            holds.iter_mut().map(PodHold::interrupted).collect();
        let interrupted = async {
            match interruptions.next().await {
                Some(problem) => problem,
                None => pending().await,
            }
        };
        select! {
            biased;
            problem = interrupted => Err(problem),
            snapshots = cut.map_err(|cause: String| self.problem(cause)) => snapshots,
        }
    }

    /// Fails if a pod was replaced, a container restarted, or another pod now uses one of the claims.
    async fn check_pods(&self) -> Result<(), Problem> {
        try_join_all(self.pods.iter().map(|hooked| self.check_pod(hooked))).await?;
        let claims = self.backups.iter().flat_map(|backup| {
            let names = backup.claims.iter();
            names.map(|name| backup.key.sibling(name.clone()))
        });
        for pod in claims.flat_map(|claim| readable(self.cache.find(&Pod::USING_CLAIM, &claim))) {
            if pod.phase == PodPhase::Running && !self.running.contains(pod.name()) {
                return Err(Cause::Failed.in_pod(pod.name(), "started on a claim during the hold"));
            }
        }
        Ok(())
    }

    async fn check_pod(&self, hooked: &HookedPod) -> Result<(), Problem> {
        match self.client.get::<LivePod>(hooked.pod.key()).await {
            Ok(Some(now)) if now.is_unchanged_since(&hooked.pod) => Ok(()),
            Ok(_) => Err(hooked.problem(
                Cause::Failed,
                "it or one of its containers restarted during the hold",
            )),
            Err(error) => Err(Problem::of_request(hooked.pod.key(), &error, &self.client)),
        }
    }

    /// A restart of the container would take the guard with it.
    fn unguarded_by_probe(&self) -> Option<Problem> {
        let mut holding = self
            .pods
            .iter()
            .filter(|it| it.hook.thawing_command().is_some());
        holding.find_map(|hooked| {
            let (patience, container) = hooked.pod.least_patient_probe()?;
            let (patience, limit) = (TimeSpan(patience), TimeSpan(self.max_hold));
            let message = format!(
                "the liveness probe of the container {container} may restart it after {patience}, and maxHold is {limit}"
            );
            (patience <= limit).then(|| hooked.problem(Cause::Unguarded, message))
        })
    }

    /// A problem of the hold as a whole, which is reported on its first pod.
    fn problem(&self, message: impl Into<String>) -> Problem {
        let first = self.pods.first().map_or("", |hooked| hooked.pod.name());
        Cause::Failed.in_pod(first, message)
    }
}

fn has_hook(backup: &NewBackup, pods: &[HookedPod]) -> bool {
    pods.iter().any(|pod| pod.mounts_claim_of(backup))
}

/// What the sessions printed in the pods that use the backup's claims. With several, each output
/// follows a line with its pod's name.
fn output_for(backup: &NewBackup, outputs: &[(&HookedPod, String)]) -> Option<String> {
    let own = outputs.iter().filter(|(it, _)| it.mounts_claim_of(backup));
    let headed =
        |(it, output): &&(&HookedPod, String)| format!("==> {} <==\n{output}", it.pod.name());
    match own.collect::<Vec<_>>().as_slice() {
        [] => None,
        [(_, only)] => Some(only.clone()),
        all => {
            let joined = all.iter().map(headed).collect::<Vec<_>>().join("\n");
            Some(truncate(joined, MAX_JOINED_OUTPUT_BYTES))
        }
    }
}

//! One hold, from its first command to its last.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;
use holdkeeper_api::backups::{
    BackupKind, BackupView, HookPolicy, Progress, VolumeGroupSnapshot, VolumeSnapshot,
};
use holdkeeper_api::k8s::{Pod, PodPhase};
use holdkeeper_api::{Key, Meta, Target, Text, TimeSpan, View, truncate};
use holdkeeper_runtime::{Cache, Client, readable};
use tokio::select;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::annotations::Hook;
use super::guard;
use super::live_pod::LivePod;
use super::pod_hold::{HookedPod, PodHold, Thaw};
use super::problem::{Cause, Problem};
use super::record::HeldPod;
use super::tasks::HoldReport;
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

/// Those of the running pods that have a hook. Fails if one has a bad hook or none where it must,
/// or if they are more than `limit`.
pub fn hooked_pods(
    running: &[LivePod],
    policy: HookPolicy,
    limit: usize,
) -> Result<Vec<HookedPod>, Problem> {
    let mut hooked = Vec::new();
    for pod in running {
        let problem = |cause: Cause, message: String| Err(cause.in_pod(pod.name(), message));
        let hook = match Hook::of(pod) {
            Ok(Some(hook)) => hook,
            Ok(None) if policy == HookPolicy::Required => {
                return problem(
                    Cause::Missing,
                    "has no hook, and hooks.run is Required".into(),
                );
            }
            Ok(None) => continue,
            Err(message) => return problem(Cause::Invalid, message),
        };
        if let Some(stopped) = hook
            .commands()
            .find(|it| pod.running_id(&it.container).is_none())
        {
            let message = format!("the container {} is not running", stopped.container);
            return Err(Cause::Failed
                .in_pod(pod.name(), message)
                .tolerated(stopped.is_tolerant));
        }
        if hooked.len() == limit {
            let message =
                format!("more than {limit} pods would be held at once, which is backups.max-hooks");
            return problem(Cause::Invalid, message);
        }
        hooked.push(HookedPod {
            pod: pod.clone(),
            hook,
        });
    }
    Ok(hooked)
}

impl HoldJob {
    pub fn new(
        pods: Vec<HookedPod>,
        running: &[LivePod],
        backups: Vec<NewBackup>,
        max_hold: Duration,
        (client, cache): (&Client, &Cache),
    ) -> Self {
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
        self.pods.iter().map(held_pod).collect()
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
        let slowest = holds.iter().min_by_key(|hold| hold.is_ready());
        let mut result = cut
            .or(slowest.map(|hold| Err(hold.expiry())))
            .unwrap_or(Ok(Vec::new()));

        let pods: Vec<_> = holds.iter().map(|hold| hold.hooked).collect();
        let releases = join_all(holds.into_iter().map(|hold| hold.release(expires))).await;
        report.held_for = Some(began.elapsed()).filter(|_| !pods.is_empty());
        let mut outputs = BTreeMap::new();
        for (hooked, release) in pods.into_iter().zip(releases) {
            let held = held_pod(hooked);
            match release.thaw {
                Thaw::Done => {}
                Thaw::Failed => report.unthawed.push(HeldPod {
                    container: None,
                    ..held
                }),
                Thaw::Unknown => report.unthawed.push(held),
            }
            match release.result {
                Ok(output) => outputs.extend(output.map(|output| (hooked.pod.name(), output))),
                Err(problem) => result = result.and(Err(problem)),
            }
        }
        let snapshots = match result {
            Ok(snapshots) => self.check_pods().await.map(|()| snapshots),
            Err(problem) => Err(problem),
        };
        report.result = snapshots.map(|snapshots| {
            let with_output = |(snapshot, backup)| (snapshot, self.output_for(backup, &outputs));
            snapshots
                .into_iter()
                .zip(&self.backups)
                .map(with_output)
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
            let snapshots = try_join_all(self.backups.iter().map(|it| self.create(it))).await?;
            match self.backups.first().map(|backup| backup.kind) {
                _ if holds_nothing => {}
                Some(BackupKind::VolumeGroupSnapshot) => {
                    self.await_cuts::<VolumeGroupSnapshot>(&snapshots).await?;
                }
                _ => self.await_cuts::<VolumeSnapshot>(&snapshots).await?,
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
            snapshots = cut => snapshots,
        }
    }

    /// A snapshot that exists already fails the hold, since it may have been cut before it.
    async fn create(&self, backup: &NewBackup) -> Result<Target, Problem> {
        #[derive(serde::Deserialize)]
        struct Created {
            metadata: Meta,
        }
        let kind = backup.kind.api();
        let created = self.client.write(backup.create()).await;
        match created.and_then(|reply| reply.decode::<Created>()) {
            Ok(created) => Ok(Target::new(kind, &created.metadata)),
            Err(error) => {
                Err(self.problem(format!("{} cannot be created: {error}", backup.key.name)))
            }
        }
    }

    async fn await_cuts<T: BackupView>(&self, snapshots: &[Target]) -> Result<(), Problem> {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let _subscription = self.cache.subscribe::<T>(move |_| notifier.notify_one());
        for snapshot in snapshots {
            loop {
                // The cache has had it since the reply to its creation.
                let cached = self.cache.get::<T>(&snapshot.key);
                let progress = cached.map(|found| {
                    let same = found.filter(|view| view.meta().uid == snapshot.uid);
                    same.map_or(Progress::Leaving, |view| view.backup().progress)
                });
                match progress {
                    Ok(Progress::Cut | Progress::Good) => break,
                    Ok(Progress::Leaving) => {
                        return Err(self.problem(format!("{} was deleted", snapshot.key.name)));
                    }
                    _ => changed.notified().await,
                }
            }
        }
        Ok(())
    }

    /// Fails if a pod was replaced, a container restarted, or another pod now uses one of the claims.
    async fn check_pods(&self) -> Result<(), Problem> {
        try_join_all(self.pods.iter().map(|hooked| self.check_pod(hooked))).await?;
        for pod in self.backups.iter().flat_map(|backup| self.users_of(backup)) {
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

    fn users_of(&self, backup: &NewBackup) -> Vec<Arc<Pod>> {
        let users = |claim: Key| readable(self.cache.find(&Pod::USING_CLAIM, &claim));
        let claims = backup.claims.iter();
        claims
            .flat_map(|claim| users(backup.key.sibling(claim.clone())))
            .collect()
    }

    /// What the sessions printed in the pods that use the backup's claims. With several, each
    /// output follows a line with its pod's name.
    fn output_for(&self, backup: &NewBackup, outputs: &BTreeMap<&str, String>) -> Option<String> {
        let users = self.users_of(backup);
        let is_user = |name: &str| users.iter().any(|pod| pod.name() == name);
        let own: Vec<_> = outputs.iter().filter(|(name, _)| is_user(name)).collect();
        let joined = match own.as_slice() {
            [] => return None,
            [(_, only)] => return Some((*only).clone()),
            all => all
                .iter()
                .map(|(name, output)| format!("==> {name} <==\n{output}")),
        };
        Some(truncate(
            joined.collect::<Vec<_>>().join("\n"),
            MAX_JOINED_OUTPUT_BYTES,
        ))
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

fn held_pod(hooked: &HookedPod) -> HeldPod {
    let last = hooked.hook.thawing_command();
    HeldPod {
        name: hooked.pod.name().into(),
        container: last
            .and_then(|it| hooked.pod.running_id(&it.container))
            .cloned(),
    }
}

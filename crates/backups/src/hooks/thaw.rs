//! Runs `after` once more, in the pods of a failed hold that were not seen to thaw.

use std::time::Duration;

use futures::future::join_all;
use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::{Cache, Client};
use jiff::Timestamp;
use tokio::select;
use tokio::time::sleep;

use super::annotations::{DEFAULT_TIMEOUT, Hook};
use super::hooked_pod::HookedPod;
use super::live_pod::LivePod;
use super::problem::{Cause, Problem};
use super::record::{HeldPod, Hold, HoldRecord};
use super::stream::Seen;
use super::tasks::{Reservation, TaskState};

/// The cache has no container IDs, so a restart shows only in a live read.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The thaw of the pods in `hold`.
pub struct ThawJob {
    pub schedule: Key,
    pub hold: Hold,
    pub client: Client,
    pub cache: Cache,
}

enum Attempt {
    /// `after` has exited with this code, or there was none to run.
    Done(i32),
    TooEarly,
}

impl ThawJob {
    /// Goes on until `after` has run in each pod. Its exit code is only reported, since the pod may
    /// have been thawed already.
    pub async fn run(self, reservation: Reservation) {
        let stopping = reservation.stopping();
        let pods = self.hold.pods.iter();
        let failed = select! {
            codes = join_all(pods.map(|pod| self.thaw(pod, &reservation))) => codes,
            () = self.abandoned() => return,
            () = stopping.cancelled() => return,
        };
        reservation.finish(TaskState::Thawed(failed.into_iter().flatten().collect()));
    }

    /// Whether the schedule has the hold on record. `None` if there is no such schedule.
    pub fn is_on_record(&self) -> Option<bool> {
        let schedule = self.cache.get::<BackupSchedule>(&self.schedule).ok()??;
        let open = HoldRecord::open_hold(&schedule.meta);
        Some(open.is_some_and(|open| open.began == self.hold.began))
    }

    /// Resolves if a person has removed the record, but not before each pod has had its try.
    /// Deleting the schedule does not stop the thaw.
    async fn abandoned(&self) {
        sleep(self.until_deadline().saturating_add(DEFAULT_TIMEOUT)).await;
        while self.is_on_record() != Some(false) {
            sleep(LONGEST_PAUSE).await;
        }
    }

    /// Returns the pod's name and the exit code, if `after` fails.
    async fn thaw(&self, held: &HeldPod, reservation: &Reservation) -> Option<(Text, i32)> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.attempt(held, reservation).await {
                Ok(Attempt::Done(code)) => return (code != 0).then(|| (held.name.clone(), code)),
                Ok(Attempt::TooEarly) => {}
                Err(problem) => reservation.show_obstacle(problem),
            }
            let early = Some(self.until_deadline()).filter(|left| !left.is_zero());
            sleep(early.unwrap_or(pause).min(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// A freeze outlives its container and even its pod, so any pod of that name is thawed.
    async fn attempt(&self, held: &HeldPod, reservation: &Reservation) -> Result<Attempt, Problem> {
        let (key, client) = (self.schedule.sibling(held.name.clone()), &self.client);
        let pod = client.get::<LivePod>(&key).await;
        let pod = pod.map_err(|error| Problem::of_request(&key, &error, client))?;
        let is_early = held.container.is_some() && !self.until_deadline().is_zero();
        let otherwise = if is_early {
            Attempt::TooEarly
        } else {
            Attempt::Done(0)
        };
        // The record is not trusted, and no schedule can set off the hook of a pod without a claim.
        let Some(pod) = pod.filter(|pod| !pod.is_finished() && pod.claims().next().is_some())
        else {
            return Ok(otherwise);
        };
        let hook = Hook::of(&pod).map_err(|message| Cause::Invalid.in_pod(&held.name, message))?;
        let Some(hook @ Hook::Pair { after, .. }) = &hook else {
            return Ok(otherwise);
        };
        let hooked = HookedPod {
            pod,
            hook: hook.clone(),
        };
        let Some(container) = hooked.pod.running_id(&after.container) else {
            let message = format!("the container {} is not running", after.container);
            return Err(hooked.problem(Cause::Failed, message));
        };
        // The guard may still be running, and would thaw the pod in the middle of a later hold.
        if is_early && held.container.as_ref() == Some(container) {
            return Ok(Attempt::TooEarly);
        }
        let limit = after.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut stream = hooked.run(after, limit, client).await?;
        // Trying again would pile up commands that hang.
        if !stream.seen.is_over() {
            reservation.show_obstacle(hooked.failure("after", after, &stream.seen));
        }
        let seen = stream.until(Seen::is_over).await;
        let code = seen.exit_code().map(Attempt::Done);
        code.ok_or_else(|| hooked.failure("after", after, seen))
    }

    fn until_deadline(&self) -> Duration {
        let left = self.hold.deadline.duration_since(Timestamp::now());
        Duration::try_from(left).unwrap_or_default()
    }
}

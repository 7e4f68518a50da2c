//! Runs `after` once more, in the pods of a failed hold that were not seen to thaw.

use std::time::Duration;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::{Cache, Client};
use jiff::Timestamp;
use tokio::time::sleep;

use super::annotations::{DEFAULT_TIMEOUT, Hook};
use super::live_pod::LivePod;
use super::pod_hold::HookedPod;
use super::problem::{Cause, Problem};
use super::record::{HeldPod, Hold, HoldRecord};
use super::tasks::Reservation;

/// The cache has no container IDs, so a restart shows only in a live read.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

enum Attempt {
    /// `after` has exited with this code, or there was none to run.
    Done(i32),
    TooEarly,
}

/// Goes on until `after` has run in each pod. Returns the pods in which it failed, with its exit
/// code. That is only reported, since the pod may have been thawed already.
pub async fn thaw(
    schedule: &Key,
    hold: &Hold,
    reservation: &Reservation,
    (client, cache): (&Client, &Cache),
) -> Vec<(Text, i32)> {
    let (mut left, mut failed) = (hold.pods.clone(), Vec::new());
    let mut pause = FIRST_PAUSE;
    loop {
        let mut obstacle = None;
        for held in std::mem::take(&mut left) {
            match attempt(schedule, &held, hold.deadline, client).await {
                Ok(Attempt::Done(0)) => {}
                Ok(Attempt::Done(code)) => failed.push((held.name, code)),
                result => {
                    obstacle = obstacle.or(result.err());
                    left.push(held);
                }
            }
        }
        if left.is_empty() || is_abandoned(schedule, hold, cache) {
            return failed;
        }
        reservation.show_obstacle(obstacle);
        let until_deadline = Duration::try_from(hold.deadline.duration_since(Timestamp::now()));
        sleep(until_deadline.unwrap_or(pause).min(pause)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Whether a person has removed the record. Deleting the schedule does not stop the thaw.
fn is_abandoned(schedule: &Key, hold: &Hold, cache: &Cache) -> bool {
    let Ok(Some(schedule)) = cache.get::<BackupSchedule>(schedule) else {
        return false;
    };
    HoldRecord::open_hold(&schedule.meta).is_none_or(|open| open.began != hold.began)
}

/// A freeze outlives its container and even its pod, so any pod of that name is thawed.
async fn attempt(
    schedule: &Key,
    held: &HeldPod,
    deadline: Timestamp,
    client: &Client,
) -> Result<Attempt, Problem> {
    let key = schedule.sibling(held.name.clone());
    let pod = client.get::<LivePod>(&key).await;
    let pod = pod.map_err(|error| Problem::of_request(&key, &error, client))?;
    let is_early = held.container.is_some() && Timestamp::now() < deadline;
    let otherwise = if is_early {
        Attempt::TooEarly
    } else {
        Attempt::Done(0)
    };
    // The record is not trusted, and no schedule can set off the hook of a pod without a claim.
    let Some(pod) = pod.filter(|pod| !pod.is_finished() && pod.mounts_a_claim()) else {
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
    let stream = hooked.run(after, limit, client).await?;
    let code = stream.seen.exit_code();
    code.map(Attempt::Done)
        .ok_or_else(|| hooked.failure("after", after, &stream.seen))
}

//! The tasks that hold and thaw pods in this process, one for each schedule at most.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Key, Target, Text, View, Wait};
use holdkeeper_runtime::Trigger;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::problem::Problem;
use super::reasons;
use super::record::{HeldPod, Hold, HoldStage};
use crate::key::ReconcileKey;

#[derive(Clone, Default)]
pub struct HoldTasks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// By schedule. An entry stays until its result is on record.
    entries: watch::Sender<BTreeMap<Key, Entry>>,
    /// The schedules to reconcile when a hold ends.
    waiting: Mutex<BTreeSet<Key>>,
    trigger: OnceLock<Trigger<ReconcileKey>>,
    stopping: CancellationToken,
}

struct Entry {
    hold: Hold,
    state: TaskState,
}

#[derive(Clone, Debug)]
pub enum TaskState {
    /// With what keeps a thaw from succeeding, if anything does.
    Running(Option<Problem>),
    /// The hold was called off before any command ran.
    NotStarted,
    Held(Arc<HoldReport>),
    /// With the pods in which `after` failed, and its exit codes.
    Thawed(Vec<(Text, i32)>),
}

/// How a hold ended.
#[derive(Debug)]
pub struct HoldReport {
    /// The snapshots that were cut under the hold, each with what a session printed.
    pub result: Result<Vec<(Target, Option<String>)>, Problem>,
    pub unthawed: Vec<HeldPod>,
    /// An `after` command exited with an error, and may do so in the run's other pods too.
    pub after_has_failed: bool,
    pub unguarded: Option<Problem>,
    pub held_for: Option<Duration>,
}

impl HoldReport {
    pub fn new(unguarded: Option<Problem>) -> Self {
        Self {
            result: Ok(Vec::new()),
            unthawed: Vec::new(),
            after_has_failed: false,
            unguarded,
            held_for: None,
        }
    }

    pub fn failed(self, problem: Problem) -> Self {
        Self {
            result: Err(problem),
            ..self
        }
    }
}

/// The sole right to run hooks in some pods, until it is dropped.
pub struct Reservation {
    tasks: HoldTasks,
    schedule: Key,
    /// What the entry gets then. `None` removes it, so that the hold counts as lost.
    last_state: Option<TaskState>,
}

impl HoldTasks {
    pub fn connect(&self, trigger: Trigger<ReconcileKey>) {
        let _ = self.0.trigger.set(trigger);
    }

    /// The task for this stage of `hold`, if this process has one.
    pub fn state_of(&self, schedule: &Key, hold: &Hold) -> Option<TaskState> {
        let entries = self.0.entries.borrow();
        let entry = entries.get(schedule)?;
        ((entry.hold.began, entry.hold.stage) == (hold.began, hold.stage))
            .then(|| entry.state.clone())
    }

    /// Fails if another task has one of the pods or a replica of one, or if more than `limit` would be held.
    pub fn reserve(&self, schedule: &Key, hold: &Hold, limit: usize) -> Result<Reservation, Wait> {
        let mut result = Ok(());
        self.0.entries.send_modify(|entries| {
            result = check_room(entries, schedule, hold, limit);
            if result.is_ok() {
                let entry = Entry {
                    hold: hold.clone(),
                    state: TaskState::Running(None),
                };
                entries.insert(schedule.clone(), entry);
            }
        });
        result.inspect_err(|_| self.wake_later(schedule))?;
        Ok(Reservation {
            tasks: self.clone(),
            schedule: schedule.clone(),
            last_state: (hold.stage == HoldStage::Holding).then_some(TaskState::NotStarted),
        })
    }

    /// Has `schedule` reconciled when any hold ends.
    pub fn wake_later(&self, schedule: &Key) {
        self.0.waiting.lock().insert(schedule.clone());
    }

    /// Drops a task's result, once that is on record or its schedule is gone.
    pub fn forget(&self, schedule: &Key) {
        let is_removed = self.0.entries.send_if_modified(|entries| {
            let has_ended = entries.get(schedule).is_some_and(|it| !it.is_running());
            has_ended && entries.remove(schedule).is_some()
        });
        if is_removed {
            let waiting = std::mem::take(&mut *self.0.waiting.lock());
            for waiter in &waiting {
                self.wake(waiter);
            }
        }
    }

    /// Has every hold released, and returns once all are.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        let mut entries = self.0.entries.subscribe();
        let _ = entries
            .wait_for(|all| !all.values().any(Entry::is_running))
            .await;
    }

    fn wake(&self, schedule: &Key) {
        if let Some(trigger) = self.0.trigger.get() {
            trigger.enqueue(ReconcileKey::Schedule(schedule.clone()));
        }
    }

    fn set(&self, schedule: &Key, state: Option<TaskState>) {
        self.0
            .entries
            .send_modify(|entries| match (entries.get_mut(schedule), state) {
                (Some(entry), Some(state)) => entry.state = state,
                _ => drop(entries.remove(schedule)),
            });
    }
}

impl Entry {
    fn is_running(&self) -> bool {
        matches!(self.state, TaskState::Running(_))
    }
}

fn check_room(
    entries: &BTreeMap<Key, Entry>,
    schedule: &Key,
    hold: &Hold,
    limit: usize,
) -> Result<(), Wait> {
    let (mut total, mut held_here) = (0, 0);
    for (other, entry) in entries.iter().filter(|(_, entry)| entry.is_running()) {
        let is_neighbour = other.namespace == schedule.namespace;
        if is_neighbour && (other == schedule || entry.hold.conflicts_with(hold)) {
            return Err(reasons::behind_hold(schedule, other));
        }
        total += entry.hold.size();
        held_here += if is_neighbour { entry.hold.size() } else { 0 };
    }
    // A namespace gets a second hold only within half of the limit, so that it starves no other.
    let wanted = hold.size();
    let fits = total + wanted <= limit && (held_here == 0 || held_here + wanted <= limit / 2);
    if fits || wanted == 0 {
        return Ok(());
    }
    let message = "as many pods are held as backups.max-hooks allows";
    Err(reasons::AWAITING.wait(BackupSchedule::KIND.object(schedule), message))
}

impl Reservation {
    pub fn stopping(&self) -> CancellationToken {
        self.tasks.0.stopping.clone()
    }

    /// From now on a command may run, so a task that panics must not pass for one that never started.
    pub fn start(&mut self) {
        self.last_state = None;
    }

    pub fn show_obstacle(&self, obstacle: Problem) {
        self.tasks
            .set(&self.schedule, Some(TaskState::Running(Some(obstacle))));
        self.tasks.wake(&self.schedule);
    }

    pub fn finish(mut self, state: TaskState) {
        self.last_state = Some(state);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let state = self.last_state.take();
        // The step that gave the hold up is retried with backoff.
        let is_retried = matches!(state, Some(TaskState::NotStarted));
        self.tasks.set(&self.schedule, state);
        if !is_retried {
            self.tasks.wake(&self.schedule);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_has_one_task_and_a_namespace_leaves_room_for_others() {
        let tasks = HoldTasks::default();
        // A capital is another replica of the same workload.
        let reserve = |namespace, name, pods: &str, stage| {
            let pods: Vec<_> = pods.chars().map(|name| json!({"name": name, "container": "id", "workload": name.to_ascii_lowercase()})).collect();
            let time = Timestamp::UNIX_EPOCH;
            let hold = json!({"began": time, "deadline": time, "run": {"slot": time}, "parts": [], "pods": pods, "stage": stage});
            let hold = serde_json::from_value(hold).unwrap();
            tasks
                .reserve(&Key::new(namespace, name), &hold, 6)
                .map_err(|wait| wait.blocker.is_some())
        };
        let first = reserve("shop", "a", "pq", "Holding").unwrap();
        assert_eq!(reserve("shop", "b", "q", "Holding").err(), Some(true));
        assert_eq!(reserve("shop", "b", "q", "Thawing").err(), Some(true));
        assert_eq!(reserve("shop", "b", "Q", "Holding").err(), Some(true));
        assert_eq!(reserve("shop", "b", "rs", "Holding").err(), Some(false));
        let _other = reserve("web", "a", "pqrs", "Holding").unwrap();
        assert_eq!(reserve("mail", "a", "p", "Holding").err(), Some(false));
        assert!(reserve("mail", "a", "p", "Thawing").is_ok());
        drop(first);
        assert!(reserve("shop", "b", "q", "Holding").is_ok());
    }
}

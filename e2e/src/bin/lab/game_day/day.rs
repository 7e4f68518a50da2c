//! The game day's cluster, and the record of what happens to it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use holdkeeper_e2e::lab::{Attempt, Database, Lab, Writer};
use holdkeeper_e2e::{Bmc, History, Object, Value, eventually_within, json};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::checks::{self, Answer, Event, Need, Node};
use super::replicas::{self, PRIMARY, STANDBY};
use super::timeline::{self, Kind, Span};
use crate::alert::Alert;
use crate::drill::{add_accounts, add_check};
use crate::support::{
    GRANTED, OUT_OF_SERVICE, RESTORES, SCHEDULE, STEP, add_bmc, add_schedule, boot_id, is_cordoned,
    prompt_kubelet, say,
};

/// The group's `maxUnavailable`.
pub const BUDGET: usize = 1;
/// The end of what has not ended.
const OPEN: Duration = Duration::MAX;
const STATUS_INTERVAL: Duration = Duration::from_secs(4);

pub struct Day {
    // These two come before the lab, so that they stop before it does.
    writer: Writer,
    nodes: History,
    pub lab: Lab,
    pub bmc: Bmc,
    pub alert: Alert,
    pub primary: Database,
    pub standby: Database,
    /// Just after the schedule's creation, from which drills come due.
    pub scheduled: Timestamp,
    start: Instant,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    spans: Vec<Span>,
    /// What no Node shows, each with the cluster's revision at the time.
    machine_events: Vec<(u64, Event)>,
    needs: Vec<Need>,
    answers: Vec<Answer>,
    lost: BTreeSet<Duration>,
    checked: usize,
}

pub struct Report {
    /// In the order of their starts.
    pub spans: Vec<Span>,
    pub failures: Vec<String>,
    /// How many acknowledged rows were looked for.
    pub checked: usize,
    pub lost: usize,
}

impl Day {
    /// Returns once the alert fires, the standby follows the primary, and that takes writes.
    pub fn start() -> Self {
        let alert = Alert::fire();
        say("Starting 2 machines");
        let lab = Lab::start_with(2, &prompt_kubelet());
        say("Both are Ready; installing PostgreSQL and the chart");
        let nodes = lab.record(&["nodes"]);
        replicas::add(&lab);
        let prometheus = format!("flags.prometheus.url={}", alert.url());
        let values = [
            "agent.enabled=true",
            "agent.extraArgs={--poll=3s}",
            "flags.fencing.power=if-needed",
            "flags.fencing.auto-after=10s",
            "flags.updates.gate-interval=3s",
            "flags.volumes.usage-source=kubelet",
            "flags.volumes.usage-interval=10s",
            &prometheus,
        ];
        lab.install(&[&values[..], &RESTORES[..]].concat());
        say("Holdkeeper is ready");

        let [primary, standby] = [PRIMARY, STANDBY].map(|pod| Database::in_pod(&lab, pod));
        replicas::allow_standby(&primary);
        add_accounts(&primary);
        let bmc = add_bmc(&lab);
        add_check(&lab);
        lab.bind_to_holdkeeper("holdkeeper-hooks");
        add_schedule(&lab);
        let scheduled = Timestamp::now();
        lab.patch(SCHEDULE, json!({"spec": {"hooks": replicas::hooks()}}));
        replicas::wait_caught_up(&primary, &standby);
        say("The standby follows the primary; the writes begin");
        let start = Instant::now();
        Self {
            writer: Writer::start(&primary, "orders"),
            nodes,
            lab,
            bmc,
            alert,
            primary,
            standby,
            scheduled,
            start,
            log: Mutex::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Puts `work` on the timeline.
    pub fn during<T>(&self, kind: Kind, what: impl Into<String>, work: impl FnOnce() -> T) -> T {
        let (what, time) = (what.into(), self.now()..OPEN);
        say(format!("Begins: {what}"));
        let span = Span {
            kind,
            what: what.clone(),
            time,
        };
        let index = push(&mut self.log.lock().spans, span);
        let result = work();
        self.log.lock().spans[index].time.end = self.now();
        say(format!("Ends: {what}"));
        result
    }

    /// States that `object` needs a person from now until this returns. That is after `meanwhile`,
    /// once `status` has named it or has failed to.
    pub fn needs_person(&self, object: &str, why: &str, meanwhile: impl FnOnce()) {
        let what = format!("Needs a person: {object} {why}");
        let need = Need {
            object: object.to_owned(),
            time: self.now()..OPEN,
        };
        let index = push(&mut self.log.lock().needs, need.clone());
        self.during(Kind::Need, what, || {
            meanwhile();
            eventually_within(STEP, "status has answered", || {
                let log = self.log.lock();
                let mut answers = log.answers.iter();
                answers.any(|answer| need.is_reported_by(answer).is_some())
            });
        });
        self.log.lock().needs[index].time.end = self.now();
    }

    /// Records what has just happened to a machine.
    pub fn note(&self, event: Event) {
        let list = self.lab.request("GET", "/api/v1/nodes", &Value::Null);
        let revision = list.expect("list the Nodes").revision();
        self.log.lock().machine_events.push((revision, event));
    }

    /// Runs `acts`, and asks `holdkeeper status` every few seconds meanwhile.
    pub fn watching_status(&self, acts: impl FnOnce()) -> thread::Result<()> {
        let has_ended = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut shown = String::new();
                while !has_ended.load(Ordering::SeqCst) {
                    let said = self.ask_status();
                    if said != shown {
                        say(format!("  status: {said}"));
                        shown = said;
                    }
                    thread::sleep(STATUS_INTERVAL);
                }
            });
            let outcome = panic::catch_unwind(AssertUnwindSafe(acts));
            has_ended.store(true, Ordering::SeqCst);
            outcome
        })
    }

    /// Records the answer, and returns it in short.
    fn ask_status(&self) -> String {
        let asked = self.now();
        let output = self.lab.cli(&["status", "-o", "json"]);
        let status: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let Some(concerns) = status["needsPerson"].as_array() else {
            return output.to_string();
        };
        let object = |concern: &Value| concern.text("/object/name").to_owned();
        self.log.lock().answers.push(Answer {
            time: asked..self.now(),
            objects: concerns.iter().map(object).collect(),
        });
        let describe = |it: &Value| format!("{} of {}", it.text("/reason"), object(it));
        let concerns: Vec<_> = concerns.iter().map(describe).collect();
        format!("needs a person for [{}]", concerns.join(", "))
    }

    /// Looks on both replicas for every row so far. A restore may have dropped those of `set_aside`.
    pub fn look_for_rows(&self, set_aside: &Range<Duration>) {
        let now = Instant::now();
        eventually_within(STEP, "the primary takes writes", || {
            self.writer.record().acknowledged_since(now) >= 10
        });
        let record = self.writer.record();
        replicas::wait_caught_up(&self.primary, &self.standby);
        for (name, database) in [("primary", &self.primary), ("standby", &self.standby)] {
            let rows = record.compare_so_far(database);
            let (stored, missing) = (self.times(&rows.stored), self.times(&rows.lost));
            let lost = checks::lost_rows(&stored, &missing, set_aside);
            say(format!(
                "Of {} rows the {name} has {}; {} are set aside, and {} lost",
                record.acknowledged(),
                stored.len(),
                missing.len() - lost.len(),
                lost.len()
            ));
            self.log.lock().lost.extend(lost);
        }
        self.log.lock().checked = record.acknowledged();
    }

    /// When those of `attempts` that were acknowledged were so.
    fn times(&self, attempts: &[Attempt]) -> Vec<Duration> {
        let times = attempts.iter().filter_map(|it| it.acknowledged);
        times.map(|time| time - self.start).collect()
    }

    /// What has happened to the nodes, in order.
    pub fn events(&self) -> Vec<Event> {
        let changes = self.nodes.changes();
        let mut events: Vec<_> = changes
            .iter()
            .map(|change| (change.revision, Event::Changed(node(&change.object))))
            .collect();
        events.extend_from_slice(&self.log.lock().machine_events);
        // The sort is stable, so a machine's event follows the change of its revision.
        events.sort_by_key(|(revision, _)| *revision);
        events.into_iter().map(|(_, event)| event).collect()
    }

    pub fn report(&self) -> Report {
        let (acknowledged, end) = (self.times(&self.writer.record().attempts), self.now());
        let events = self.events();
        let log = self.log.lock();
        let mut spans = log.spans.clone();
        for span in spans.iter_mut().filter(|span| span.time.end == OPEN) {
            span.what.push_str(" (unfinished)");
            span.time.end = end;
        }
        spans.extend(timeline::interruptions(&acknowledged, end));
        spans.sort_by_key(|span| span.time.start);

        let mut failures = checks::second_writers(&events);
        failures.extend(checks::budget_overruns(&events, BUDGET));
        failures.extend(checks::silences(&log.needs, &log.answers));
        failures.extend(log.lost.first().map(|first| {
            format!("acknowledged rows are missing, the first from {first:.1?} into the day")
        }));
        Report {
            spans,
            failures,
            checked: log.checked,
            lost: log.lost.len(),
        }
    }
}

/// Returns the item's index.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

fn node(object: &Value) -> Node {
    let attached = object.items("/status/volumesAttached").iter();
    let in_use = object.items("/status/volumesInUse").iter();
    Node {
        name: object.name().to_owned(),
        boot_id: boot_id(object),
        is_down: !object.is("Ready") || object.has_taint(OUT_OF_SERVICE),
        is_cordoned: is_cordoned(object),
        is_granted: object.annotation(GRANTED).is_some(),
        attached: attached.map(|it| it.text("/name").to_owned()).collect(),
        in_use: in_use
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
    }
}

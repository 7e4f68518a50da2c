//! How late scheduled objects are created, and how quiet the wait for them is.

use holdkeeper_e2e::{Object, Signal, VELERO_NAMESPACE, Value, eventually, json};
use jiff::{SignedDuration, Timestamp};

use super::audit::Sender;
use super::{Bench, Pair, in_parallel, milliseconds, sleep_until};

/// How many slots of the lone schedule are timed.
const SLOTS: usize = 5;
/// Time to create the schedules and to watch for silence, before the slot.
const LEAD: SignedDuration = SignedDuration::from_secs(15);

pub struct Burst {
    /// Seconds from the slot to the last Backup, and to the last Job.
    pub lateness: Pair,
    /// For how many seconds before the slot everything was converged.
    pub silent_for: f64,
    /// Holdkeeper's requests in that time, besides watches and the Lease.
    pub requests: usize,
}

pub fn backup_schedule(name: &str, schedule: &str) -> Value {
    json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "BackupSchedule",
        "metadata": {"namespace": VELERO_NAMESPACE, "name": name},
        "spec": {"schedule": schedule, "velero": {"template": {"includedNamespaces": ["team-0000"]}}},
    })
}

fn cron_job(name: &str, schedule: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.invalid/backup:1"}]});
    json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"namespace": VELERO_NAMESPACE, "name": name},
        "spec": {"schedule": schedule, "timeZone": "UTC", "jobTemplate": {"spec": {"template": {"spec": pod}}}},
    })
}

impl Bench {
    /// The greatest lateness among a few slots, in milliseconds.
    pub(super) fn single_schedule(&mut self) -> f64 {
        let start = Timestamp::now();
        let velero = self.api.within(VELERO_NAMESPACE);
        let overlapping = json!({"spec": {"concurrencyPolicy": "Allow"}});
        velero.create(backup_schedule("single", "@every 1s").with(overlapping));
        // The first slot may have passed before the schedule was seen.
        let created = eventually("the schedule has fired", || {
            let calls = self.audit.since(start);
            let creates = calls.filter(|call| call.is(Sender::Holdkeeper, "create", "backups"));
            let creates: Vec<_> = creates.skip(1).take(SLOTS).cloned().collect();
            (creates.len() == SLOTS).then_some(creates)
        });
        velero.patch("backupschedule/single", json!({"spec": {"suspend": true}}));
        self.settle();
        let lateness = created.iter().map(|call| {
            let backup = velero.get(&format!("backups.velero.io/{}", call.name));
            let slot = backup.annotation("holdkeeper.dev/slot");
            let slot = slot.and_then(|slot| slot.parse().ok());
            milliseconds(slot.expect("a Backup names its slot"), call.answered)
        });
        lateness.fold(0.0, f64::max)
    }

    /// BackupSchedules that are all due in one minute, and as many CronJobs in the next.
    pub(super) fn burst(&mut self) -> Burst {
        let minute = (Timestamp::now() + LEAD).as_second() / 60 + 1;
        let [our_slot, peer_slot] = [minute, minute + 1]
            .map(|minute| Timestamp::from_second(minute * 60).expect("a time near now"));
        let daily = |slot: Timestamp| slot.strftime("%-M %-H * * *").to_string();
        in_parallel(self.shape.schedules(), |n| {
            let name = format!("nightly-{n}");
            self.api.create(backup_schedule(&name, &daily(our_slot)));
            self.api.create(cron_job(&name, &daily(peer_slot)));
        });
        self.settle();
        let converged = Timestamp::now();

        let ours = self.lateness_alone(our_slot, Sender::Holdkeeper, "backups");
        let peer = self.lateness_alone(peer_slot, Sender::Peer, "jobs");
        let work = self.audit.work_since(converged);
        Burst {
            lateness: Pair { ours, peer },
            silent_for: milliseconds(converged, our_slot) / 1000.0,
            requests: work.filter(|call| call.received < our_slot).count(),
        }
    }

    /// Seconds from `slot` until `sender` has created its last object. The other program is stopped
    /// meanwhile, since the two would slow each other.
    fn lateness_alone(&mut self, slot: Timestamp, sender: Sender, resource: &str) -> f64 {
        let start = Timestamp::now();
        assert!(start < slot, "the slot came before convergence");
        let other = if sender == Sender::Peer {
            &self.holdkeeper.contender
        } else {
            &self.peer
        };
        other.process.signal(Signal::STOP);
        // Reading the log would take CPU time from the contest.
        sleep_until(slot + SignedDuration::from_secs(5));
        let count = self.shape.schedules();
        let last = eventually(&format!("{count} {resource} exist"), || {
            let calls = self.audit.since(start);
            let mut creates = calls.filter(|call| call.is(sender, "create", resource));
            creates.nth(count - 1).map(|call| call.answered)
        });
        other.process.signal(Signal::CONT);
        self.settle();
        milliseconds(slot, last) / 1000.0
    }
}

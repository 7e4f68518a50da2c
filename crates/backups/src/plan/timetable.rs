//! Computes which slot is due, for a BackupSchedule or a Velero Schedule.

use holdkeeper_api::{Flags, ObjectRef, TimeSpan, Wait, whole_second};
use holdkeeper_calendar::{Due, Schedule, parse_zone};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{flags, reasons};

/// A parsed schedule expression, and the time up to which its slots have run or been missed.
pub struct Timetable {
    slots: Schedule,
    /// The shortest time between two slots.
    pub interval: TimeSpan,
    /// No slot up to this time will start.
    pub mark: Timestamp,
}

impl Timetable {
    pub fn parse(
        subject: ObjectRef,
        expression: &str,
        zone: &str,
        created: Timestamp,
        mark: Timestamp,
        flags: &Flags,
    ) -> Result<Self, Wait> {
        let invalid = |message: String| reasons::INVALID_SCHEDULE.wait(subject.clone(), message);
        let zone = parse_zone(zone).map_err(|error| invalid(format!("timeZone: {error}")))?;
        let slots = Schedule::parse(expression, &zone, created)
            .map_err(|error| invalid(format!("schedule: {error}")))?;
        let interval = TimeSpan(slots.shortest_interval());
        let minimum = flags.get(&flags::MIN_INTERVAL)?;
        if interval < minimum {
            let message = format!(
                "schedule: runs are {interval} apart, but backups.min-interval is {minimum}"
            );
            return Err(reasons::TOO_FREQUENT.wait(subject, message));
        }
        Ok(Self {
            slots,
            interval,
            mark,
        })
    }

    pub fn zone(&self) -> &TimeZone {
        self.slots.zone()
    }

    /// The latest slot after the mark that is not in the future.
    pub fn due(&self, now: Timestamp) -> Option<Due> {
        self.slots.due(self.mark, now)
    }

    /// Moves the mark to the due slot if that is over `deadline` late. Returns the slots missed.
    pub fn skip_late_slots(&mut self, deadline: TimeSpan, now: Timestamp) -> u64 {
        match self.due(now) {
            Some(due) if deadline.after(due.slot) < whole_second(now) => {
                self.mark = due.slot;
                due.missed.saturating_add(1)
            }
            _ => 0,
        }
    }

    /// The first slot after the mark, which is in the past while a run is overdue.
    pub fn next_run(&self) -> Option<Timestamp> {
        self.next_after(self.mark)
    }

    /// The first slot after both `time` and the mark.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.slots.next_after(time.max(self.mark))
    }
}

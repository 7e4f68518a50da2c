//! A probe's latest measurement with its history, and whether that opens a gate.

use std::collections::BTreeMap;
use std::time::Duration;

use holdkeeper_api::updates::{Gate, GateState, ResourceGate, UpdateGroup};
use holdkeeper_api::{Flags, Reason, TimeSpan, View, Wait};
use jiff::Timestamp;

use super::measurement::{Measurement, Outcome, Probe};
use crate::flags::{GATE_INTERVAL, GATE_MAX_AGE};
use crate::reasons;

#[derive(Clone, Debug, Default)]
pub struct Readings(BTreeMap<Probe, Reading>);

#[derive(Clone, Debug)]
pub struct Reading {
    measurement: Measurement,
    /// When the request began.
    requested_at: Timestamp,
    expires: Timestamp,
    /// When the first of an unbroken run of open measurements was requested.
    open_since: Option<Timestamp>,
    /// When the last measurement was requested whose `taken_at` differs from this one's.
    changed_after: Option<Timestamp>,
}

/// Whether one gate lets nodes go.
pub struct Verdict<'a> {
    pub gate: &'a Gate,
    pub state: GateState,
    /// Why it does not, with the group as the subject.
    pub wait: Option<Wait>,
    /// Whether nothing speaks against it, and it only needs another measurement. That neither frees a
    /// slot nor restarts a soak.
    pub is_pending: bool,
}

impl Reading {
    /// The reading that follows `last`. It counts for `lifetime` from its request.
    pub fn after(
        last: Option<&Self>,
        measurement: Measurement,
        requested_at: Timestamp,
        lifetime: Duration,
    ) -> Self {
        let last = last.filter(|last| requested_at <= last.expires);
        let open_since = last.and_then(|last| last.open_since).or(Some(requested_at));
        let changed_after = last.and_then(|last| {
            if last.measurement.taken_at == measurement.taken_at {
                last.changed_after
            } else if last.measurement.taken_at.is_some() || last.is_closed() {
                Some(last.requested_at)
            } else {
                // A read that failed says nothing of the time.
                None
            }
        });
        Self {
            open_since: open_since.filter(|_| measurement.outcome == Outcome::Open),
            changed_after,
            expires: TimeSpan(lifetime).after(requested_at),
            requested_at,
            measurement,
        }
    }

    fn is_closed(&self) -> bool {
        matches!(self.measurement.outcome, Outcome::Closed(_))
    }
}

impl Readings {
    pub fn get(&self, probe: &Probe) -> Option<&Reading> {
        self.0.get(probe)
    }

    pub fn insert(&mut self, probe: Probe, reading: Reading) {
        self.0.insert(probe, reading);
    }

    /// Judges the group's gates that are not about pods. Its last slot was freed at `freed`.
    pub fn judge<'a>(
        &self,
        group: &'a UpdateGroup,
        freed: Option<Timestamp>,
        flags: &Flags,
        now: Timestamp,
    ) -> Vec<Verdict<'a>> {
        let judge = |gate: &'a Gate| {
            let reading = self.get(&Probe::of(gate)?).filter(|it| now <= it.expires);
            let judge = Judge { group, gate };
            Some(
                judge
                    .verdict(reading, freed, flags, now)
                    .unwrap_or_else(|refused| {
                        judge.against(GateState::Unknown, refused.holding_up(group.object_ref()))
                    }),
            )
        };
        group.spec.gates.iter().filter_map(judge).collect()
    }
}

#[derive(Clone, Copy)]
struct Judge<'a> {
    group: &'a UpdateGroup,
    gate: &'a Gate,
}

impl<'a> Judge<'a> {
    /// Fails if a flag has no valid value.
    fn verdict(
        self,
        reading: Option<&Reading>,
        freed: Option<Timestamp>,
        flags: &Flags,
        now: Timestamp,
    ) -> Result<Verdict<'a>, Wait> {
        use GateState::{Closed, Open, Unknown};
        flags.get(&GATE_INTERVAL)?;
        let stale = |why: &str| self.wait(&reasons::GATE_STALE, why);
        let Some(reading) = reading else {
            return Ok(self.pending(Unknown, Some(stale("has not been measured yet"))));
        };
        let against = match &reading.measurement.outcome {
            Outcome::Open => None,
            Outcome::Closed(why) => Some((Closed, reasons::GATE_CLOSED, "closed", why)),
            Outcome::Unknown(why) => Some((Unknown, reasons::GATE_UNKNOWN, "unknown", why)),
            Outcome::Broken(why) => Some((Unknown, reasons::GATE_BROKEN, "unknown", why)),
        };
        if let Some((state, reason, word, why)) = against {
            return Ok(self.against(state, self.wait(&reason, &format!("is {word}: {why}"))));
        }
        let mut times = vec![Some(reading.requested_at)];
        if let Some(taken_at) = reading.measurement.taken_at {
            let max_age = flags.get(&GATE_MAX_AGE)?;
            if now > max_age.after(taken_at) {
                let wait = stale(&format!("was last measured over {max_age} ago"));
                return Ok(self.against(Unknown, wait));
            }
            // That time is from another clock, so it must also have been seen to change.
            times.extend([Some(taken_at), reading.changed_after]);
        }
        if freed.is_some() && times.into_iter().any(|time| time <= freed) {
            let wait = stale("has not been measured since the group's last update");
            return Ok(self.pending(Open, Some(wait)));
        }
        let open_for = self.gate.open_for.unwrap_or_default();
        let opens = open_for.after(reading.open_since.max(freed).unwrap_or(now));
        let wait = (reading.requested_at < opens).then(|| {
            let why = format!("has been open for less than {open_for}");
            self.wait(&reasons::GATE_CLOSED, &why).until(opens)
        });
        Ok(self.pending(Open, wait))
    }

    fn wait(self, reason: &Reason, predicate: &str) -> Wait {
        let message = format!("the gate {} {predicate}", self.gate.name);
        let wait = reason.wait(self.group.object_ref(), message);
        let object = self.gate.resource.as_ref().map(ResourceGate::object_ref);
        object.into_iter().fold(wait, Wait::behind)
    }

    fn pending(self, state: GateState, wait: Option<Wait>) -> Verdict<'a> {
        Verdict {
            gate: self.gate,
            state,
            is_pending: wait.is_some(),
            wait,
        }
    }

    fn against(self, state: GateState, wait: Wait) -> Verdict<'a> {
        Verdict {
            gate: self.gate,
            state,
            wait: Some(wait),
            is_pending: false,
        }
    }
}

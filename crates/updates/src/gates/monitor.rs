//! Polls the gates that some node waits for, outside the reconcile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::updates::{Gate, UpdateGroup};
use holdkeeper_api::{Flags, Key, TimeSpan, View, Wait};
use holdkeeper_runtime::prometheus::{URL, Url};
use holdkeeper_runtime::{PollSource, PollTiming, Poller, Reader, Watches};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::measurement::{Measurement, Probe};
use super::prober::{Prober, TIMEOUT};
use super::reading::{Reading, Readings};
use crate::flags::GATE_INTERVAL;
use crate::key::AllNodes;
use crate::reasons;

pub struct GateMonitor {
    poller: Poller<Prober, AllNodes>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The probes of the last reconcile, and since when each has been wanted without a pause.
    wanted: BTreeMap<Probe, Timestamp>,
    readings: Arc<Readings>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    probe: Probe,
    url: Option<Url>,
    /// After a pause a probe is a new target, so that no result from before it is used.
    wanted_since: Timestamp,
}

impl PollSource for Prober {
    const CONCURRENCY: usize = 16;

    type Target = Target;
    type Value = Measurement;

    /// A failure is a value, since it must close the gate at once.
    async fn poll(&self, target: &Target) -> Result<Measurement, Wait> {
        Ok(self.measure(&target.probe, target.url.as_ref()).await)
    }

    fn no_value(&self, _: &Target) -> Wait {
        let groups = UpdateGroup::KIND.object(&Key::cluster("*"));
        reasons::GATE_STALE.wait(groups, "a gate has not been measured yet")
    }
}

impl GateMonitor {
    pub fn new(reader: Reader) -> Self {
        Self {
            poller: Poller::new(Prober::new(reader)),
            state: Mutex::default(),
        }
    }

    pub fn connect(&self, watches: &mut Watches<AllNodes>) {
        watches.on_poll(&self.poller);
    }

    /// The latest readings of `gates`, which are polled again. All others are forgotten.
    ///
    /// The poller goes on only after a call that returned its last result, so none is missed.
    pub fn observe<'a>(
        &self,
        gates: impl Iterator<Item = &'a Gate>,
        flags: &Flags,
    ) -> Arc<Readings> {
        let mut state = self.state.lock();
        let before = std::mem::take(&mut *state);
        let Ok(TimeSpan(interval)) = flags.get(&GATE_INTERVAL) else {
            return state.readings.clone();
        };
        // Long enough for the next measurement to end, however slow both are.
        let lifetime = 2 * (interval + TIMEOUT);
        let mut readings = Readings::default();
        for probe in gates.filter_map(Probe::of).collect::<BTreeSet<_>>() {
            let url = flags.get(&URL).ok().flatten();
            let target = Target {
                url: url.filter(|_| matches!(probe, Probe::Query(_))),
                wanted_since: (before.wanted.get(&probe).copied()).unwrap_or_else(Timestamp::now),
                probe: probe.clone(),
            };
            let timing = PollTiming::new(interval, lifetime);
            if let Ok(polled) = self.poller.get(&target, timing, AllNodes) {
                let (value, at) = (polled.value.clone(), polled.requested_at);
                let reading = Reading::after(before.readings.get(&probe), value, at, lifetime);
                readings.insert(probe.clone(), reading);
            }
            state.wanted.insert(probe, target.wanted_since);
        }
        state.readings = Arc::new(readings);
        state.readings.clone()
    }

    /// What [`Self::observe`] last returned.
    pub fn latest(&self) -> Arc<Readings> {
        self.state.lock().readings.clone()
    }
}

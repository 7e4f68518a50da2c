//! The verdict on one claim, on an injected clock. Unless a test says otherwise the claim has 10Gi,
//! its `maxSize` is 100Gi, and its kubelet is read once a minute.

mod properties;
mod rules;
mod tracker;

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{AutoGrow, VersionedAnnotation};
use holdkeeper_api::{Labels, Quantity, TimeSpan};
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::history::History;
use super::record::{Grown, Resize};
use super::sample::{Clock, Figures, Reading, bytes_of};
use super::settings::Timing;
use super::sizing::present_size;
use super::verdict::{Case, Verdict};

const TIMING: Timing = Timing {
    interval: TimeSpan::from_secs(60),
    max_age: TimeSpan::from_secs(300),
    forecast_window: TimeSpan::from_secs(3600),
    stall_after: TimeSpan::from_secs(600),
};

struct Volume {
    claim: Claim,
    rule: AutoGrow,
    history: History,
    verdict: Verdict,
    second: i64,
}

impl Volume {
    fn new(mut rule: Value) -> Self {
        if rule["maxSize"].is_null() {
            rule["maxSize"] = json!("100Gi");
        }
        let mut volume = Self {
            claim: Claim::default(),
            rule: from_value(rule).unwrap(),
            history: History::default(),
            verdict: Verdict::Pending,
            second: 1_000_000,
        };
        volume.claim.requested = size("10Gi");
        volume.finish_resize();
        volume
    }

    /// The same after its first reading, which only shows the node's clock.
    fn watched(rule: Value) -> Self {
        let mut volume = Self::new(rule);
        assert_eq!(volume.measure(filled("10Gi", 0)), Verdict::Pending);
        volume
    }

    fn now(&self) -> Timestamp {
        at(self.second)
    }

    /// A minute later, the source gives this reading.
    fn read(&mut self, reading: Reading) -> Verdict {
        self.second += 60;
        self.history
            .add(reading, &self.claim, &TIMING, at(self.second));
        self.verdict = self.case().verdict(&self.verdict);
        self.verdict.clone()
    }

    /// A new measurement, by a clock that is days behind ours.
    fn measure(&mut self, figures: Figures) -> Verdict {
        self.read(by_node(self.second - 900_000, figures))
    }

    fn measure_twice(&mut self, figures: Figures) -> Verdict {
        self.measure(figures);
        self.measure(figures)
    }

    fn case(&self) -> Case<'_> {
        Case {
            claim: &self.claim,
            rule: &self.rule,
            history: &self.history,
            timing: &TIMING,
            now: self.now(),
        }
    }

    /// Patches the claim as the verdict asks.
    fn request_growth(&mut self) {
        let Verdict::Grow { to, cause } = self.verdict else {
            panic!("{:?}", self.verdict);
        };
        let sample = self.case().samples()[0].map(|sample| sample.figures);
        let mut record = Grown::of(&self.claim).unwrap();
        record.add_time(self.now());
        record.last = Some(Resize {
            from: present_size(&self.claim, sample.as_ref()),
            target: to,
            at: self.now(),
            cause: Some(cause),
            sample,
            backup_skipped: false,
        });
        self.claim.meta.annotations = Labels::from_iter([(Grown::ANNOTATION, &*record.encode())]);
        self.claim.requested = to;
    }

    fn finish_resize(&mut self) {
        self.claim.capacity = self.claim.requested;
        self.history.follow(&self.claim, at(self.second));
    }

    fn grow(&mut self) {
        self.request_growth();
        self.finish_resize();
    }

    fn restart(&mut self) {
        (self.history, self.verdict) = Default::default();
        self.history.follow(&self.claim, at(self.second));
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn size(text: &str) -> Quantity {
    text.parse().unwrap()
}

fn by_node(second: i64, figures: Figures) -> Reading {
    Reading::Measured(Clock::Node("a".into(), at(second)), figures)
}

/// A file system of this size with no overhead, of which `percent` is used.
fn filled(capacity: &str, percent: u64) -> Figures {
    let capacity_bytes = bytes_of(size(capacity));
    let used_bytes = (capacity_bytes * percent).div_ceil(100);
    Figures {
        capacity_bytes,
        used_bytes,
        available_bytes: capacity_bytes - used_bytes,
        inodes: 1000,
        inodes_used: 10,
    }
}

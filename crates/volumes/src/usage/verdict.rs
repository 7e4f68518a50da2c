//! Whether one claim should grow. A pure function of the claim, its rule, its samples and the time.

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{AutoGrow, GrowthCause};
use holdkeeper_api::{Quantity, Text};
use jiff::Timestamp;

use super::forecast::Trend;
use super::history::History;
use super::record::{Grown, Resize};
use super::sample::{Figures, Problem, Sample, bytes_of, float};
use super::settings::Timing;
use super::sizing;

/// Above this share, one sample is enough.
const NEARLY_FULL: f64 = 0.95;
const WEEK_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// It holds no figure that moves with each sample, so that a policy is seldom queued.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// This process has no sample yet, and has met no problem.
    #[default]
    Pending,
    Unknown(Problem),
    /// An expansion is under way.
    Resizing,
    /// The claim has its size, and has had this resize condition for longer than `volumes.stall-after`.
    StuckCondition(&'static str),
    /// The volume has grown, and no sample shows that yet.
    AwaitingSample,
    /// The volume has grown, and its file system has gained too few bytes, or no inodes.
    Ineffective(GrowthCause),
    Enough,
    /// It has been grown to `maxSize`, or is forecast to fill that within a week.
    NearMaxSize,
    /// It should grow, and cannot.
    AtMaxSize(GrowthCause),
    Rationed {
        until: Timestamp,
    },
    Grow {
        to: Quantity,
        cause: GrowthCause,
    },
}

/// What a planner gets to know of one claim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub verdict: Verdict,
    /// The latest sample, if it is young enough.
    pub figures: Option<Figures>,
}

/// One claim at one time.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub claim: &'a Claim,
    pub rule: &'a AutoGrow,
    pub history: &'a History,
    pub timing: &'a Timing,
    pub now: Timestamp,
}

impl Case<'_> {
    /// `before` is the last verdict, which keeps a warning from flickering.
    pub fn verdict(self, before: &Verdict) -> Verdict {
        let grown = match Grown::of(self.claim) {
            Ok(grown) => grown,
            Err(error) => return Verdict::Unknown(Problem::Unknown(error.to_string().into())),
        };
        if let Some(verdict) = self.resizing() {
            return verdict;
        }
        let [Some(latest), previous] = self.samples() else {
            return self
                .history
                .problem()
                .cloned()
                .map_or(Verdict::Pending, Verdict::Unknown);
        };
        if let Some(verdict) = self.objection(&latest, &grown) {
            return verdict;
        }
        let previous = previous.filter(|sample| self.objection(sample, &grown).is_none());
        let figures = &latest.figures;
        let gained_no_inodes = grown.growth().filter(|last| added_no_inodes(last, figures));
        let cause = self.cause(
            figures,
            previous.map(|it| it.figures),
            gained_no_inodes.is_none(),
        );
        match (cause, gained_no_inodes) {
            (Some(cause), _) => self.grow(cause, figures, &grown),
            (None, Some(last)) if self.inodes_ratio(figures).is_some() => {
                self.awaiting(last, GrowthCause::Inodes)
            }
            _ if self.is_near_max_size(figures, &grown, before) => Verdict::NearMaxSize,
            _ => Verdict::Enough,
        }
    }

    pub fn samples(self) -> [Option<Sample>; 2] {
        self.history.samples(self.timing.max_age, self.now)
    }

    /// Seconds until the claim is full.
    pub fn full_in(self, figures: &Figures) -> Option<f64> {
        self.trend().full_in(figures, 1.0)
    }

    /// Seconds until the claim is full, even if it grows to `maxSize`.
    pub fn max_size_in(self, figures: &Figures) -> Option<f64> {
        let size = sizing::present_size(self.claim, Some(figures));
        let room = float(bytes_of(self.rule.max_size - size));
        self.trend()
            .full_in(figures, 1.0 + room / float(figures.usable()))
    }

    fn resizing(self) -> Option<Verdict> {
        if self.claim.requested > self.claim.capacity {
            return Some(Verdict::Resizing);
        }
        let mut kinds = ["Resizing", "FileSystemResizePending"].into_iter();
        let (kind, condition) = kinds.find_map(|it| Some((it, self.claim.condition(it)?)))?;
        let is_stuck = condition
            .since
            .is_some_and(|at| self.timing.stall_after.after(at) <= self.now);
        Some(if is_stuck {
            Verdict::StuckCondition(kind)
        } else {
            Verdict::Resizing
        })
    }

    fn trend(self) -> Trend {
        let mut trend = self.history.forecast.trend;
        trend.inodes = trend.inodes.filter(|_| self.rule.inodes_percent > 0);
        trend
    }

    /// Why a sample may not describe the file system as it is now.
    fn objection(self, sample: &Sample, grown: &Grown) -> Option<Verdict> {
        let figures = &sample.figures;
        let is_recent = |resize: &Resize| sample.at <= self.timing.max_age.after(resize.at);
        let noticed = self.history.resize.as_deref();
        let mut recorded = grown.last.as_ref();
        // A volume that is smaller than the record is another one, such as after a restore.
        recorded = recorded.filter(|last| last.target <= self.claim.capacity);
        // Snapshots on the same pool may take the room again, long after the growth has shown.
        let is_settled = |last: &Resize| {
            let shown = self.history.shown_since(last);
            shown.is_some_and(|at| self.timing.stall_after.after(at) < sample.at)
        };
        if let Some(last) = recorded.filter(|last| !last.is_shown_by(figures) && !is_settled(last))
        {
            if last.sample.is_some() {
                return Some(self.awaiting(last, GrowthCause::Bytes));
            } else if is_recent(last) {
                return Some(Verdict::AwaitingSample);
            }
        }
        // The sample from before someone else's resize may have shown it already, so this wait ends.
        let is_recorded = |resize: &Resize| {
            recorded.is_some_and(|last| last.sample.is_some() && last.target >= resize.target)
        };
        if noticed.is_some_and(|it| !is_recorded(it) && !it.is_shown_by(figures) && is_recent(it)) {
            return Some(Verdict::AwaitingSample);
        }
        (figures.usable() < bytes_of(self.claim.capacity) / 2).then(|| {
            let cause = "its file system is reported as less than half as large as the claim";
            Verdict::Unknown(Problem::Unknown(Text::new_static(cause)))
        })
    }

    fn awaiting(self, last: &Resize, lacking: GrowthCause) -> Verdict {
        let finished = self.history.resize.as_ref().map(|resize| resize.at);
        let since = finished.map_or(last.at, |at| at.max(last.at));
        if self.now < self.timing.stall_after.after(since) {
            Verdict::AwaitingSample
        } else {
            Verdict::Ineffective(lacking)
        }
    }

    /// The first rule that two samples in a row break, or one that is nearly full.
    fn cause(
        self,
        latest: &Figures,
        previous: Option<Figures>,
        inodes_help: bool,
    ) -> Option<GrowthCause> {
        let holds = |ratio: &dyn Fn(&Figures) -> Option<f64>| {
            ratio(latest)
                .is_some_and(|now| now > NEARLY_FULL || previous.as_ref().and_then(ratio).is_some())
        };
        let fills_soon = |figures: &Figures| {
            let times = self.full_in(figures).zip(self.rule.full_within);
            times.is_some_and(|(full_in, limit)| full_in < limit.0.as_secs_f64())
        };
        if holds(&|figures| reached(figures.bytes_ratio(), self.rule.used_percent)) {
            Some(GrowthCause::Bytes)
        } else if inodes_help && holds(&|figures| self.inodes_ratio(figures)) {
            Some(GrowthCause::Inodes)
        } else if inodes_help && fills_soon(latest) && previous.as_ref().is_some_and(fills_soon) {
            Some(GrowthCause::Forecast)
        } else {
            None
        }
    }

    /// The share of the inodes that is used, if it has reached the threshold.
    fn inodes_ratio(self, figures: &Figures) -> Option<f64> {
        reached(figures.inodes_ratio()?, self.rule.inodes_percent)
    }

    fn grow(self, cause: GrowthCause, figures: &Figures, grown: &Grown) -> Verdict {
        let from = sizing::present_size(self.claim, Some(figures));
        let to = sizing::next_size(from, self.rule, figures, self.trend());
        match grown.rationed_until(self.rule, self.now) {
            _ if to <= from => Verdict::AtMaxSize(cause),
            Some(until) => Verdict::Rationed { until },
            None => Verdict::Grow { to, cause },
        }
    }

    fn is_near_max_size(self, figures: &Figures, grown: &Grown, before: &Verdict) -> bool {
        let weeks = if *before == Verdict::NearMaxSize {
            2.0
        } else {
            1.0
        };
        grown.target(self.claim, self.rule) == Some(self.rule.max_size)
            || self
                .max_size_in(figures)
                .is_some_and(|it| it < weeks * WEEK_SECONDS)
    }
}

/// `ratio`, if it is at least `percent`. Zero percent turns a rule off.
fn reached(ratio: f64, percent: u8) -> Option<f64> {
    (percent > 0 && ratio >= f64::from(percent) / 100.0).then_some(ratio)
}

fn added_no_inodes(resize: &Resize, figures: &Figures) -> bool {
    resize.cause == Some(GrowthCause::Inodes)
        && resize
            .sample
            .is_some_and(|before| figures.inodes <= before.inodes)
}

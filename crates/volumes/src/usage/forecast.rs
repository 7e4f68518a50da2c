//! How fast a file system fills.

use std::collections::VecDeque;

use holdkeeper_api::TimeSpan;
use jiff::Timestamp;

use super::sample::{Figures, Sample, float};

const MAX_POINTS: usize = 32;
/// With fewer, one jump would decide.
const MIN_POINTS: usize = 4;

/// What is used, at times spread over the window. A resize does not move these figures.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    points: VecDeque<Point>,
    pub trend: Trend,
}

/// In single precision, since there are 32 for each claim.
#[derive(Clone, Copy, Debug)]
struct Point {
    millisecond: i64,
    bytes: f32,
    /// NaN if the file system reported none.
    inodes: f32,
}

/// The rise in a second. `None` unless it is known and positive.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trend {
    pub bytes: Option<f64>,
    pub inodes: Option<f64>,
}

impl Forecast {
    #[expect(clippy::cast_possible_truncation, reason = "seven digits are enough")]
    pub fn add(&mut self, Sample { at, figures }: Sample, window: TimeSpan) {
        let (now, window) = (at.as_millisecond(), millis(window));
        let spacing = (window / (MAX_POINTS - 1).cast_signed() as i64).max(1);
        let age = |point: &Point| now - point.millisecond;
        if self.points.back().is_some_and(|last| age(last) < spacing) {
            return;
        }
        self.points.retain(|point| age(point) <= window);
        if self.points.len() == MAX_POINTS {
            self.points.pop_front();
        }
        let inodes = figures.inodes_ratio().map(|_| float(figures.inodes_used));
        self.points.push_back(Point {
            millisecond: now,
            bytes: float(figures.used_bytes) as f32,
            inodes: inodes.unwrap_or(f64::NAN) as f32,
        });
        let span = self.points.front().map_or(0, age);
        self.trend = if self.points.len() >= MIN_POINTS && span >= window / 4 {
            Trend {
                bytes: self.slope(|point| point.bytes),
                inodes: self.slope(|point| point.inodes),
            }
        } else {
            Trend::default()
        };
    }

    /// The median of the slopes between all pairs of points, so that one compaction does not decide.
    fn slope(&self, used: fn(&Point) -> f32) -> Option<f64> {
        let mut slopes = Vec::with_capacity(MAX_POINTS * MAX_POINTS / 2);
        for (index, later) in self.points.iter().enumerate() {
            for earlier in self.points.range(..index) {
                let seconds = float(later.millisecond.abs_diff(earlier.millisecond)) / 1000.0;
                slopes.push(f64::from(used(later) - used(earlier)) / seconds);
            }
        }
        let middle = slopes.len().checked_sub(1)? / 2;
        let is_complete = slopes.iter().all(|slope| slope.is_finite());
        let (_, median, _) = slopes.select_nth_unstable_by(middle, f64::total_cmp);
        Some(*median).filter(|median| is_complete && *median > 0.0)
    }
}

fn millis(span: TimeSpan) -> i64 {
    span.after(Timestamp::UNIX_EPOCH).as_millisecond()
}

impl Trend {
    /// Seconds until the bytes or the inodes run out, if the file system were `scale` times as large.
    pub fn full_in(self, figures: &Figures, scale: f64) -> Option<f64> {
        let times = self
            .each(figures)
            .map(|(all, used, rise)| (all * scale - used) / rise);
        times.reduce(f64::min)
    }

    /// How many times as large the file system must be to last for `seconds`.
    pub fn scale_to_last(self, figures: &Figures, seconds: f64) -> f64 {
        let scales = self
            .each(figures)
            .map(|(all, used, rise)| (used + rise * seconds) / all);
        scales.fold(1.0, f64::max)
    }

    /// The total, the use and the rise of each resource that is rising.
    fn each(self, figures: &Figures) -> impl Iterator<Item = (f64, f64, f64)> {
        let resources = [
            (figures.usable(), figures.used_bytes, self.bytes),
            (figures.inodes, figures.inodes_used, self.inodes),
        ];
        let known = resources.into_iter().filter(|(all, ..)| *all > 0);
        known.filter_map(|(all, used, rise)| Some((float(all), float(used), rise?)))
    }
}

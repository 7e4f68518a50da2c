//! Maintenance windows: the times of the week at which work may start.

mod error;
mod syntax;
#[cfg(test)]
mod tests;

use std::ops::Range;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, Time, Weekday},
    tz::{AmbiguousOffset, TimeZone},
};

pub use self::error::WindowError;
use crate::DAY;

/// How many days to search for an opening. A clock change can skip a weekly window once.
const OPENING_HORIZON: usize = 22;
/// How far to search for a closing. Windows in two zones may touch for all but a few weeks a year.
const CLOSING_HORIZON: SignedDuration = SignedDuration::from_hours(370 * 24);

/// A period that recurs on some days of the week. Collect windows into [`Windows`] to query them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    days: Vec<Weekday>,
    /// Each opening and closing, in wall-clock seconds since the start of one of `days`.
    periods: Vec<(i64, i64)>,
    zone: TimeZone,
}

impl Window {
    /// Reads a window that opens at `from` on each of `days`, and closes at the next `to`.
    ///
    /// - Days are names in any case, in full or cut to two letters or more. None means daily.
    /// - Times are such as `2:00`, `22:30:15` or `9am`. `to` may be `24:00`, and `23:59:59` means the
    ///   same. The window holds `from` but not `to`.
    /// - A window that crosses midnight belongs to the day on which it opens.
    /// - Equal times mean the whole day, from midnight to midnight.
    /// - A bound takes effect when the clock first reaches or passes it: in the first occurrence
    ///   of a repeated hour, and at the end of a gap. A window wholly inside a gap does not open.
    pub fn parse(
        days: &[impl AsRef<str>],
        from: &str,
        to: &str,
        zone: &TimeZone,
    ) -> Result<Self, WindowError> {
        let days = syntax::days(days, syntax::day).collect::<Result<_, _>>()?;
        let period = match syntax::bounds(from, to, syntax::time_of_day)? {
            (from, to) if from == to => (0, DAY),
            (from, to) if to == DAY - 1 => (from, DAY),
            (from, to) if from < to => (from, to),
            (from, to) => (from, to + DAY),
        };
        Ok(Self {
            days,
            periods: vec![period],
            zone: zone.clone(),
        })
    }

    /// Reads a window of a Deckhouse NodeGroup, which differs from [`Window::parse`] in four ways.
    ///
    /// - Times are UTC, as `H:MM` or `HH:MM`.
    /// - The window holds `to` as well, and closes a second later.
    /// - The day tested is the current one, so `Sat 22:00–02:00` is Saturday's first two hours and
    ///   its last two.
    /// - A day is three letters or a full name. Anything else is no error, but never matches.
    pub fn parse_deckhouse(
        days: &[impl AsRef<str>],
        from: &str,
        to: &str,
    ) -> Result<Self, WindowError> {
        let days = syntax::days(days, syntax::deckhouse_day)
            .flatten()
            .collect();
        let periods = match syntax::bounds(from, to, syntax::hours_and_minutes)? {
            (from, to) if from == to => vec![(0, DAY)],
            (from, to) if from < to => vec![(from, DAY.min(to + 1))],
            (from, to) => vec![(0, to + 1), (from, DAY)],
        };
        Ok(Self {
            days,
            periods,
            zone: TimeZone::UTC,
        })
    }

    /// The occurrences that belong to `days` days in a row, from the one before `at`, in order.
    fn occurrences(&self, at: Timestamp, days: usize) -> impl Iterator<Item = Range<Timestamp>> {
        let yesterday = self.zone.to_datetime(at).date().yesterday().ok();
        std::iter::successors(yesterday, |date| date.tomorrow().ok())
            .take(days)
            .filter(|date| self.days.contains(&date.weekday()))
            .flat_map(move |date| {
                self.periods.iter().filter_map(move |&(from, to)| {
                    Some(self.reached(date, from)?..self.reached(date, to)?)
                })
            })
            .filter(|occurrence| !occurrence.is_empty())
    }

    /// The instant at which the clock first reaches or passes a time.
    fn reached(&self, date: Date, seconds: i64) -> Option<Timestamp> {
        let midnight = date.to_datetime(Time::midnight());
        let wall = midnight
            .checked_add(SignedDuration::from_secs(seconds))
            .ok()?;
        let candidates = self.zone.to_ambiguous_timestamp(wall);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

/// Whether work may start, and when that changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowState {
    /// Work may start.
    Open {
        /// The first instant at which every window is closed, or `None` if none is within a year.
        closes: Option<Timestamp>,
    },
    /// Work must wait.
    Closed {
        /// The first instant at which a window is open, or `None` if no window has a known day.
        opens: Option<Timestamp>,
    },
}

/// A set of windows, which is open whenever one of them is. An empty set is always open.
///
/// ```
/// use holdkeeper_calendar::{Window, WindowState, Windows, parse_zone};
///
/// let window = Window::parse(&["sat"], "22:00", "4:00", &parse_zone("Europe/Berlin")?)?;
/// let windows = Windows::from_iter([window]);
/// assert_eq!(
///     windows.state("2026-01-04T00:00:00Z".parse()?),
///     WindowState::Open { closes: Some("2026-01-04T03:00:00Z".parse()?) },
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Windows(Vec<Window>);

impl FromIterator<Window> for Windows {
    fn from_iter<I: IntoIterator<Item = Window>>(windows: I) -> Self {
        Self(windows.into_iter().collect())
    }
}

impl Windows {
    /// Whether work may start at an instant.
    pub fn is_open(&self, at: Timestamp) -> bool {
        self.0.is_empty() || self.covered_until(at).is_some()
    }

    /// The state at an instant, with its next change. Windows that touch or overlap count as one.
    pub fn state(&self, at: Timestamp) -> WindowState {
        if self.0.is_empty() {
            return WindowState::Open { closes: None };
        }
        let Some(mut closes) = self.covered_until(at) else {
            return WindowState::Closed {
                opens: self.opening_after(at),
            };
        };
        while let Some(later) = self.covered_until(closes) {
            if later.duration_since(at) > CLOSING_HORIZON {
                return WindowState::Open { closes: None };
            }
            closes = later;
        }
        WindowState::Open {
            closes: Some(closes),
        }
    }

    /// The latest end among the occurrences that hold an instant.
    fn covered_until(&self, at: Timestamp) -> Option<Timestamp> {
        self.0
            .iter()
            // Tomorrow counts too: it may have begun before the clock was set back past midnight.
            .flat_map(|window| window.occurrences(at, 3))
            .filter(|occurrence| occurrence.contains(&at))
            .map(|occurrence| occurrence.end)
            .max()
    }

    fn opening_after(&self, at: Timestamp) -> Option<Timestamp> {
        self.0
            .iter()
            .filter_map(|window| {
                window
                    .occurrences(at, OPENING_HORIZON)
                    .find(|next| next.start > at)
            })
            .map(|occurrence| occurrence.start)
            .min()
    }
}

//! Cron schedules, in the dialect of Kubernetes and Velero.
//!
//! `syntax` and `field` read the text, `pattern` finds the wall-clock times that match, and
//! `timeline` maps those to instants. All of them count in whole seconds since 1970.

mod error;
mod field;
mod pattern;
mod syntax;
#[cfg(test)]
mod tests;
mod timeline;

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};

pub use self::error::ScheduleError;
use self::{error::MAX_LENGTH, syntax::Recurrence};

/// The instants, called slots, at which something should run.
///
/// # Syntax
///
/// The dialect is that of robfig/cron 3.0.1: five fields of lists, ranges, steps, `*`, `?` and
/// three-letter names; an alias such as `@daily`; or `@every DURATION`, rounded down to whole
/// seconds but at least one. If both day fields are restricted, either may match. Beyond that
/// dialect, 7 is also Sunday, names may be written out, and letter case and stray white space do not
/// matter.
///
/// # Daylight saving
///
/// - A schedule that runs in **every hour**, such as `*/15 * * * *`, keeps its interval. It runs in
///   both occurrences of a repeated hour, and does not make up for a skipped one.
/// - A schedule that **picks hours**, such as `30 2 * * *` or `0 */6 * * *`, runs each time once:
///   in the first occurrence of a repeated hour, and at the instant that a gap ends. Times that
///   thereby fall on one instant are one slot.
/// - `@every` counts elapsed time and ignores the zone.
///
/// Five-field schedules have slots from 1970 through 2100.
///
/// ```
/// use holdkeeper_calendar::{Schedule, parse_zone};
///
/// let created = "2026-03-28T12:00:00Z".parse()?;
/// let schedule = Schedule::parse("30 2 * * *", &parse_zone("Europe/Berlin")?, created)?;
/// // Berlin skips from 02:00 to 03:00 that night.
/// assert_eq!(schedule.next_after(created), Some("2026-03-29T01:00:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Schedule {
    recurrence: Recurrence,
    zone: TimeZone,
}

/// The slot to run now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    /// The latest slot that is not in the future.
    pub slot: Timestamp,
    /// How many earlier slots after the `mark` given to [`Schedule::due`] were not run.
    pub missed: u64,
}

impl Schedule {
    /// Reads an expression whose times are in `zone`.
    ///
    /// A `CRON_TZ=` or `TZ=` prefix overrides a `zone` of UTC, since that is the default and may
    /// not be the user's choice. Any other `zone` must agree with the prefix.
    ///
    /// `@every` first runs one period after `anchor`. Pass an instant that never changes, such as
    /// the time of creation, and slots do not drift. Other expressions ignore it.
    pub fn parse(
        expression: &str,
        zone: &TimeZone,
        anchor: Timestamp,
    ) -> Result<Self, ScheduleError> {
        if expression.len() > MAX_LENGTH {
            return Err(ScheduleError::TooLong);
        }
        let (zone, rest) = syntax::take_zone(expression, zone)?;
        let recurrence = syntax::recurrence(rest, anchor.as_second())?;
        Ok(Self { recurrence, zone })
    }

    /// The zone in effect, which may come from the prefix.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The first slot strictly after an instant, or `None` past the end of the calendar.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let after = after.as_second();
        let slot = match &self.recurrence {
            Recurrence::Matching(pattern) => timeline::first(pattern, &self.zone, after + 1)?,
            Recurrence::Every { period, anchor } => {
                anchor + ((after - anchor).max(0) / period + 1) * period
            }
        };
        Timestamp::from_second(slot).ok()
    }

    /// The latest slot after `mark` and no later than `now`, if there is one.
    ///
    /// The count of missed slots is exact. The work grows with the days between the two instants,
    /// not with the slots.
    pub fn due(&self, mark: Timestamp, now: Timestamp) -> Option<Due> {
        let (mark, now) = (mark.as_second(), now.as_second());
        let (slot, count) = match &self.recurrence {
            Recurrence::Matching(pattern) => {
                timeline::last_and_count(pattern, &self.zone, mark + 1..now + 1)?
            }
            Recurrence::Every { period, anchor } => {
                let periods_until = |instant: i64| (instant - anchor).max(0) / period;
                let count = periods_until(now) - periods_until(mark);
                (
                    anchor + periods_until(now) * period,
                    u64::try_from(count).ok()?,
                )
            }
        };
        Some(Due {
            slot: Timestamp::from_second(slot).ok()?,
            missed: count.checked_sub(1)?,
        })
    }

    /// The shortest time between two slots, on a clock that never changes its offset.
    ///
    /// So `@daily` gives 24 hours in every zone, although one day a year may have 23.
    pub fn shortest_interval(&self) -> Duration {
        let seconds = match &self.recurrence {
            Recurrence::Matching(pattern) => pattern.shortest_interval(),
            Recurrence::Every { period, .. } => *period,
        };
        Duration::from_secs(seconds.unsigned_abs())
    }
}

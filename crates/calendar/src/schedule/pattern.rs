//! The wall-clock times that five fields match. This is the adapter to the `cron` crate.
//!
//! That crate numbers weekdays from 1, wants both day fields to match, and misorders a repeated
//! hour. So it gets plain lists of numbers, one schedule for each day field that may match, and
//! wall-clock times labelled as UTC. It finds the days. The times within a day are a sorted list,
//! so that a day's slots can be counted without visiting them.

use std::{iter, ops::Range};

use chrono::DateTime;

use super::{
    ScheduleError,
    field::{DAYS, HOURS, MINUTES, MONTHS, WEEKDAYS},
};
use crate::{DAY, HOUR, MINUTE};

/// Enough matching days to hold the closest pair. Days that are never adjacent number under 200
/// a year, so these span both a leap year and a common one.
const DAYS_TO_COMPARE: usize = 400;
/// 1972-01-01, the start of the calendar's first leap year.
const FIRST_LEAP_YEAR: i64 = 730 * DAY;

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    /// A day matches if any of these fires at its midnight.
    days: Vec<cron::Schedule>,
    /// Seconds since midnight, ascending.
    times: Vec<i64>,
    pub(super) every_hour: bool,
}

impl Pattern {
    pub(super) fn parse(
        [minute, hour, day, month, weekday]: [&str; 5],
    ) -> Result<Self, ScheduleError> {
        let minutes = MINUTES.parse(minute)?;
        let hours = HOURS.parse(hour)?;
        let days = DAYS.parse(day)?;
        let months = list(MONTHS.parse(month)?.values());
        let weekdays = WEEKDAYS.parse(weekday)?;

        let by_date = || format!("0 0 0 {} {months} *", list(days.values()));
        let by_weekday = || {
            format!(
                "0 0 0 * {months} {}",
                list(weekdays.values().map(|day| day + 1))
            )
        };
        let sources = match (days.unrestricted, weekdays.unrestricted) {
            (true, _) => vec![by_weekday()],
            (false, true) => vec![by_date()],
            (false, false) => vec![by_date(), by_weekday()],
        };
        let pattern = Self {
            days: sources
                .into_iter()
                .map(translate)
                .collect::<Result<_, _>>()?,
            times: hours
                .values()
                .flat_map(|hour| {
                    minutes
                        .values()
                        .map(move |minute| hour * HOUR + minute * MINUTE)
                })
                .collect(),
            every_hour: hours.values().count() == 24,
        };
        match pattern.midnight_from(FIRST_LEAP_YEAR) {
            Some(_) => Ok(pattern),
            None => Err(ScheduleError::NeverFires),
        }
    }

    /// The earliest match in a range of wall-clock times.
    pub(super) fn first(&self, range: Range<i64>) -> Option<i64> {
        self.by_day(range)
            .find_map(|(midnight, times)| Some(midnight + times.first()?))
    }

    /// Each matching day that the range touches: its midnight, and its times within the range.
    pub(super) fn by_day(&self, range: Range<i64>) -> impl Iterator<Item = (i64, &[i64])> {
        let Range { start, end } = range;
        self.midnights(start - start.rem_euclid(DAY))
            .take_while(move |&midnight| midnight < end)
            .map(move |midnight| {
                let index = |bound| self.times.partition_point(|time| midnight + time < bound);
                (
                    midnight,
                    self.times.get(index(start)..index(end)).unwrap_or_default(),
                )
            })
    }

    /// The least number of seconds between two matches.
    pub(super) fn shortest_interval(&self) -> i64 {
        let mut between_days = i64::MAX;
        for gap in gaps(self.midnights(FIRST_LEAP_YEAR).take(DAYS_TO_COMPARE)) {
            between_days = between_days.min(gap);
            if gap == DAY {
                break;
            }
        }
        let within_day = || gaps(self.times.iter().copied());
        let overnight = between_days - within_day().sum::<i64>();
        within_day().fold(overnight, i64::min)
    }

    fn midnights(&self, from: i64) -> impl Iterator<Item = i64> {
        let mut from = from;
        iter::from_fn(move || {
            let midnight = self.midnight_from(from)?;
            from = midnight + DAY;
            Some(midnight)
        })
    }

    fn midnight_from(&self, from: i64) -> Option<i64> {
        let after = DateTime::from_timestamp(from - 1, 0)?;
        let next = self
            .days
            .iter()
            .filter_map(|days| days.after(&after).next())
            .min()?;
        Some(next.timestamp())
    }
}

fn translate(source: String) -> Result<cron::Schedule, ScheduleError> {
    source
        .parse()
        .map_err(|error: cron::error::Error| ScheduleError::Field {
            field: "days",
            text: source,
            cause: error.to_string(),
        })
}

fn list(values: impl Iterator<Item = i64>) -> String {
    values
        .map(|value| value.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// The differences between neighbours.
fn gaps(values: impl Iterator<Item = i64>) -> impl Iterator<Item = i64> {
    let mut previous = None;
    values.filter_map(move |value| Some(value - previous.replace(value)?))
}

//! Maps a pattern's wall-clock times to instants. The daylight-saving rules live here.
//!
//! Time is split into periods at each change of the zone's offset. Within a period the mapping is a
//! subtraction, so only its start needs special handling.

use std::{iter, ops::Range};

use jiff::{Timestamp, tz::TimeZone};

use super::pattern::Pattern;

/// 2101-01-02, by when the `cron` crate's last year has ended in every zone.
const END: i64 = 4_134_067_200;

/// A period with one offset.
struct OffsetPeriod {
    /// The period's first instant, if it is the slot for matching times that the clock skipped.
    catch_up: Option<i64>,
    /// The wall-clock times whose matches are slots. They all come after `catch_up`.
    wall: Range<i64>,
    offset: i64,
}

/// The first slot at or after `from`.
pub(super) fn first(pattern: &Pattern, zone: &TimeZone, from: i64) -> Option<i64> {
    offset_periods(pattern, zone, from..END).find_map(|period| {
        period
            .catch_up
            .or_else(|| Some(pattern.first(period.wall)? - period.offset))
    })
}

/// The last slot in a range of instants, and how many it holds in all.
pub(super) fn last_and_count(
    pattern: &Pattern,
    zone: &TimeZone,
    range: Range<i64>,
) -> Option<(i64, u64)> {
    let (mut last, mut count) = (None, 0);
    for period in offset_periods(pattern, zone, range) {
        last = period.catch_up.or(last);
        count += u64::from(period.catch_up.is_some());
        for (midnight, times) in pattern.by_day(period.wall) {
            last = times
                .last()
                .map(|time| midnight + time - period.offset)
                .or(last);
            count += times.len() as u64;
        }
    }
    Some((last?, count))
}

fn offset_periods(
    pattern: &Pattern,
    zone: &TimeZone,
    range: Range<i64>,
) -> impl Iterator<Item = OffsetPeriod> {
    let (mut from, until) = (range.start.max(0), range.end.min(END));
    let instant = |second| Timestamp::from_second(second).ok();
    let offset_at = move |second| Some(i64::from(zone.to_offset(instant(second)?).seconds()));
    iter::from_fn(move || {
        if from >= until {
            return None;
        }
        let next_change = zone.following(instant(from)?).next();
        let end = next_change.map_or(until, |change| change.timestamp().as_second().min(until));
        let offset = offset_at(from)?;
        let mut period = OffsetPeriod {
            catch_up: None,
            wall: from + offset..end + offset,
            offset,
        };

        if !pattern.every_hour
            && let Some(change) = zone.preceding(instant(from + 1)?).next()
        {
            let change = change.timestamp().as_second();
            // What the clock was about to read when it was changed.
            let left_off = change + offset_at(change - 1)?;
            if left_off > period.wall.start {
                // The clock was set back. The times up to `left_off` have already run once.
                period.wall.start = left_off;
            } else if change == from && pattern.first(left_off..period.wall.start).is_some() {
                // The clock skipped a matching time, which runs at the change. A match at that same
                // instant is the same slot.
                period.catch_up = Some(change);
                period.wall.start += 1;
            }
        }
        from = end;
        Some(period)
    })
}

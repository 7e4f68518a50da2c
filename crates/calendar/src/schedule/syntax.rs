//! The outer shape of an expression: a zone prefix, then an alias or five fields.

use jiff::tz::TimeZone;

use super::{ScheduleError, pattern::Pattern};
use crate::{parse_duration, parse_zone};

#[derive(Clone, Debug)]
pub(super) enum Recurrence {
    Matching(Pattern),
    /// `@every`. Both fields are in seconds, and `period` is at least 1.
    Every {
        period: i64,
        anchor: i64,
    },
}

/// Splits an expression into the zone in effect and what follows the prefix.
pub(super) fn take_zone<'a>(
    expression: &'a str,
    setting: &TimeZone,
) -> Result<(TimeZone, &'a str), ScheduleError> {
    let is_prefix = |key: &str| {
        ["CRON_TZ", "TZ"]
            .iter()
            .any(|known| key.trim().eq_ignore_ascii_case(known))
    };
    let Some((_, rest)) = expression.split_once('=').filter(|(key, _)| is_prefix(key)) else {
        return Ok((setting.clone(), expression));
    };
    let rest = rest.trim_start();
    let (name, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let prefix = parse_zone(name)?;
    if *setting != TimeZone::UTC && *setting != prefix {
        let name = |zone: &TimeZone| zone.iana_name().unwrap_or("another").to_owned();
        return Err(ScheduleError::ZoneConflict {
            prefix: name(&prefix),
            setting: name(setting),
        });
    }
    Ok((prefix, rest))
}

/// Reads an alias or five fields. `@every` counts from `anchor`.
pub(super) fn recurrence(text: &str, anchor: i64) -> Result<Recurrence, ScheduleError> {
    let lower = text.trim().to_ascii_lowercase();
    if let Some(period) = lower.strip_prefix("@every") {
        return every(period, anchor);
    }
    let fields = match lower.as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        alias if alias.starts_with('@') => {
            return Err(ScheduleError::UnknownAlias(text.trim().to_owned()));
        }
        fields => fields,
    };
    // White space beside a comma is stray only if there are too many fields: robfig reads
    // `0, 3 * * *` as five.
    let closed_up;
    let fields = if fields.split_whitespace().count() > 5 {
        closed_up = fields
            .split(',')
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(",");
        &closed_up
    } else {
        fields
    };
    let fields: Vec<&str> = fields.split_whitespace().collect();
    match fields.as_slice().try_into() {
        Ok(five) => Pattern::parse(five).map(Recurrence::Matching),
        Err(_) if fields.len() == 6 => Err(ScheduleError::SixFields),
        Err(_) => Err(ScheduleError::FieldCount(fields.len())),
    }
}

fn every(text: &str, anchor: i64) -> Result<Recurrence, ScheduleError> {
    let period = parse_duration(text).map_err(ScheduleError::Every)?;
    if period.is_zero() {
        return Err(ScheduleError::ZeroInterval);
    }
    let period = period.as_secs().max(1).cast_signed();
    Ok(Recurrence::Every { period, anchor })
}

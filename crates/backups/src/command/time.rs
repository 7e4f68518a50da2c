//! Times as people type them.

use holdkeeper_api::{FlagValue, TimeSpan};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// The `value_parser` of `--slot` and `--before`. A time without an offset is in UTC, as slots are.
pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_in(text, &TimeZone::UTC, Timestamp::now())
}

/// Takes RFC 3339, a date with or without a time, the digits in a snapshot's name, or `2h ago`.
/// A time without an offset is read in `zone`.
pub fn parse_in(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let upper = words.to_ascii_uppercase();
    let time = if upper.ends_with("AGO") {
        let span = words.get(..words.len() - "AGO".len()).unwrap_or_default();
        if span.contains('M') && !span.contains("MS") {
            return Err(format!("the M in {text:?} could mean minutes or months"));
        }
        let span = TimeSpan::parse(&span.replace(' ', "")).ok();
        span.and_then(|span| now.checked_sub(span.0).ok())
    } else if let Some(utc) = upper.strip_suffix("UTC") {
        absolute(utc.trim_end(), &TimeZone::UTC)
    } else {
        absolute(&upper.replace(" +", "+").replace(" -", "-"), zone)
    };
    time.ok_or_else(|| {
        format!(
            "{text:?} is not a time such as 2026-01-02, \"2026-01-02 03:04\", 2026-01-02T03:04:00+01:00 or \"2h ago\""
        )
    })
}

fn absolute(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let civil = || {
        // The civil parser would drop a bracketed zone without a word.
        let written = text.parse().ok().filter(|_| !text.contains('['));
        let from_name = || DateTime::strptime("%Y%m%d%H%M%S", text).ok();
        match written {
            Some(time) => zone.to_timestamp(time).ok(),
            None if text.len() == 14 => TimeZone::UTC.to_timestamp(from_name()?).ok(),
            None => None,
        }
    };
    text.parse().ok().or_else(civil)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type_and_refuses_what_is_ambiguous() {
        let at = |text: &str| text.parse::<Timestamp>().ok();
        let now = at("2026-12-22T16:30:00Z").unwrap();
        let parse = |text| parse_in(text, &TimeZone::UTC, now);
        for text in [
            "2026-12-22T14:30:00Z",
            " 2026-12-22t14:30z\n",
            "2026-12-22  14:30",
            "2026-12-22 14:30:00 utc",
            "2026-12-22 15:30 +01:00",
            "2026-12-22 09:30:00 -0500",
            "20261222143000",
            "2h ago",
            "1h 60m Ago",
        ] {
            assert_eq!(parse(text).ok(), at("2026-12-22T14:30:00Z"), "{text}");
        }
        assert_eq!(parse("2026-12-22").ok(), at("2026-12-22T00:00:00Z"));
        for text in [
            "",
            "ago",
            "2h",
            "6M ago",
            "14:30",
            "01/02/2026",
            "2026-02-30",
            "2026-12-22 14:30 CET",
            "2026-12-22T14:30[Europe/Berlin]",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}

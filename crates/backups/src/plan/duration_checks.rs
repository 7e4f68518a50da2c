//! Finds durations that are valid but probably mistaken, such as `6M` for six months.

use holdkeeper_api::backups::Retention;
use holdkeeper_api::{ObjectRef, TimeSpan, Wait};

use crate::observe::RawSchedule;
use crate::{flags, reasons};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// Refuses a retention that would delete far more than its author can have meant. Otherwise
/// returns its `deletedClaims`.
pub fn check_retention(
    retention: &Retention,
    durations: &RawSchedule,
    interval: TimeSpan,
) -> Result<Option<TimeSpan>, String> {
    let raw = durations.spec.retention.clone().unwrap_or_default();
    for (field, text) in [
        ("maxAge", &raw.max_age),
        ("deletedClaims", &raw.deleted_claims),
    ] {
        if let Some(text) = text.as_ref().filter(|text| has_capital_m(text)) {
            return Err(format!(
                "{field}: the M in {text:?} could mean minutes or months"
            ));
        }
    }
    check_max_age(retention, interval)?;
    let deleted_claims = raw.deleted_claims.as_deref();
    let parsed = deleted_claims.map(flags::at_least_a_second).transpose();
    parsed.map_err(|cause| format!("deletedClaims: {cause}"))
}

fn check_max_age(retention: &Retention, interval: TimeSpan) -> Result<(), String> {
    let Some(max_age) = retention.max_age else {
        return Ok(());
    };
    if max_age < interval {
        return Err(format!(
            "maxAge: {max_age} is less than the {interval} between runs"
        ));
    }
    let rules = [
        ("hourly", retention.hourly, HOUR),
        ("daily", retention.daily, DAY),
        ("weekly", retention.weekly, 7 * DAY),
        ("monthly", retention.monthly, 28 * DAY),
        ("yearly", retention.yearly, 365 * DAY),
    ];
    match rules.into_iter().find(|(_, count, _)| *count != 0) {
        Some((rule, _, period)) if max_age < TimeSpan::from_secs(period) => Err(format!(
            "maxAge: {max_age} is less than one period of the rule {rule}"
        )),
        _ => Ok(()),
    }
}

/// Warns of an `M` in a duration outside `retention`.
pub fn check_duration(subject: ObjectRef, field: &str, text: &str) -> Option<Wait> {
    has_capital_m(text).then(|| {
        let message = format!("{field}: the M in {text:?} is read as minutes, not as months");
        reasons::AMBIGUOUS_UNIT.wait(subject, message)
    })
}

/// Warns of an `M` in the interval of an `@every`.
pub fn check_expression(subject: ObjectRef, expression: &str) -> Option<Wait> {
    const EVERY: &str = "@every";
    let start = expression.to_ascii_lowercase().find(EVERY)? + EVERY.len();
    check_duration(subject, "schedule", expression.get(start..)?.trim())
}

fn has_capital_m(duration: &str) -> bool {
    let mut after_each = duration.split('M').skip(1);
    after_each.any(|rest| !rest.starts_with(['s', 'S']))
}

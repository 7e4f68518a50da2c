//! Why a cron expression is refused.

use crate::{DurationError, ZoneError};

/// The longest expression that is accepted, in bytes.
pub(super) const MAX_LENGTH: usize = 1024;

/// Why an expression is not a schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    /// The expression is past the length limit.
    #[error("the expression is longer than {MAX_LENGTH} bytes")]
    TooLong,
    /// The expression has six fields, as in dialects with seconds or years.
    #[error(
        "found six fields, but a schedule has five (minute, hour, day of month, month, day of \
         week); remove the seconds or the year, or use @every"
    )]
    SixFields,
    /// The expression has this many fields, which is neither five nor six.
    #[error("expected five fields (minute, hour, day of month, month, day of week), found {0}")]
    FieldCount(usize),
    /// One of the five fields is malformed.
    #[error("{field} {text:?}: {cause}")]
    Field {
        /// The field's name, such as `day of month`.
        field: &'static str,
        /// The list item at fault.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// This starts with `@` but is no alias.
    #[error(
        "unknown alias {0:?}; use @hourly, @daily, @midnight, @weekly, @monthly, @yearly, \
         @annually or @every DURATION"
    )]
    UnknownAlias(String),
    /// What follows `@every` is not a duration.
    #[error("@every: {0}")]
    Every(DurationError),
    /// `@every` is followed by zero.
    #[error("@every needs a duration above zero")]
    ZeroInterval,
    /// The `CRON_TZ=` or `TZ=` prefix names no zone.
    #[error(transparent)]
    Zone(#[from] ZoneError),
    /// The prefix and the separate setting name different zones.
    #[error("the expression's prefix says {prefix}, but the time zone is {setting}; remove one")]
    ZoneConflict {
        /// The zone in the expression.
        prefix: String,
        /// The zone given beside it.
        setting: String,
    },
    /// No date matches, as with February 30.
    #[error("the schedule never fires: none of its months has such a day")]
    NeverFires,
}

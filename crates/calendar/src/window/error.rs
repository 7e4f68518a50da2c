//! Why a window is refused.

/// Why a window is malformed. A long text is cut short.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WindowError {
    /// This is not a day of the week.
    #[error("days: unknown day {0:?}; use a name such as Sat or Saturday")]
    Day(String),
    /// A bound is not a time of day.
    #[error("{field}: {text:?} is not a time of day; use a 24-hour time such as 2:00 or 22:30")]
    Time {
        /// `from` or `to`.
        field: &'static str,
        /// What was written.
        text: String,
    },
}

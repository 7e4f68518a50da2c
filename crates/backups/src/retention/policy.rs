//! A parsed `spec.retention`, and the causes for which it deletes a backup.

use std::fmt;

use holdkeeper_api::TimeSpan;
use holdkeeper_calendar as calendar;
use jiff::tz::TimeZone;

#[derive(Clone, Debug)]
pub struct RetentionPolicy {
    pub rules: calendar::Retention,
    pub failures_kept: usize,
    pub deleted_claims: Option<TimeSpan>,
    /// Whether the newest run that a drill has passed stays, whatever the rules say.
    pub keeps_verified: bool,
    pub zone: TimeZone,
    /// The first pause before a deletion that Velero failed is requested again.
    pub retry: TimeSpan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionCause {
    Surplus,
    Expired,
    Failed,
    HalfDeleted,
    ClaimDeleted,
}

impl fmt::Display for DeletionCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Surplus => "which no retention rule keeps",
            Self::Expired => "which has reached maxAge",
            Self::Failed => "which failed",
            Self::HalfDeleted => "whose deletion was left unfinished",
            Self::ClaimDeleted => "whose claim is gone",
        })
    }
}

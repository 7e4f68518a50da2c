//! Deterministic names, so that a repeated create fails with AlreadyExists and makes no duplicate.

use holdkeeper_api::backups::{Backup, BackupSchedule, ClaimRef};
use holdkeeper_api::{Text, View, digest};
use jiff::Timestamp;

/// A backup's name is used as a label value, so it has the same limit.
pub const LABEL_LIMIT: usize = 63;
pub const NAME_LIMIT: usize = 253;
pub const HASH_DIGITS: usize = 10;

/// `<schedule>[-<claim>]-<slot>-<hash>`. The hash separates names that are equal once truncated,
/// and schedules of the same name in different clusters.
pub fn backup(
    schedule: &BackupSchedule,
    slot: Timestamp,
    request: Option<&str>,
    claim: Option<&ClaimRef>,
) -> Text {
    let (stem, claim_uid) = match claim {
        Some(claim) => (
            format!("{}-{}", schedule.name(), claim.name),
            claim.uid.to_string(),
        ),
        None => (schedule.name().to_owned(), String::new()),
    };
    let identity = format!(
        "{}/{claim_uid}/{}",
        schedule.meta.uid,
        request.unwrap_or_default()
    );
    let suffix = format!("{}-{}", format_slot(slot), digest(&identity, HASH_DIGITS));
    join_truncated(&stem, &suffix, LABEL_LIMIT)
}

/// `<schedule>-<slot>`, as Velero names them.
pub fn velero_backup(schedule: &str, slot: Timestamp) -> Text {
    let name = format!("{schedule}-{}", format_slot(slot));
    if name.len() <= NAME_LIMIT {
        return name.into();
    }
    let suffix = format!("{}-{}", digest(schedule, HASH_DIGITS), format_slot(slot));
    join_truncated(schedule, &suffix, NAME_LIMIT)
}

pub fn deletion_request(backup: &Backup, attempt: u32) -> Text {
    let hash = digest(&backup.meta.uid.to_string(), HASH_DIGITS);
    join_truncated(backup.name(), &format!("{hash}-{attempt}"), NAME_LIMIT)
}

fn format_slot(slot: Timestamp) -> String {
    slot.strftime("%Y%m%d%H%M%S").to_string()
}

pub fn join_truncated(stem: &str, suffix: &str, limit: usize) -> Text {
    let stem: String = stem
        .chars()
        .take(limit.saturating_sub(suffix.len() + 1))
        .collect();
    format!("{}-{suffix}", stem.trim_end_matches(['-', '.'])).into()
}

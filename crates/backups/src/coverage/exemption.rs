//! The claims that need no backup.

use std::fmt;

use holdkeeper_api::backups::keys;
use holdkeeper_api::k8s::{Claim, ClaimPhase, Pod};
use holdkeeper_api::{View, truncate};

use crate::drill;

/// An annotation may be far longer than a line of a table.
const MAX_REASON_BYTES: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// It has [`keys::NO_BACKUP`], with this reason.
    OptedOut(String),
    /// A pod owns it, as it does a generic ephemeral volume.
    Ephemeral,
    /// It belongs to a drill or a restore.
    Scratch,
}

impl Exemption {
    pub fn of(claim: &Claim) -> Option<Self> {
        let meta = &claim.meta;
        let reason = [&meta.annotations, &meta.labels]
            .into_iter()
            .filter_map(|map| map.get(keys::NO_BACKUP).map(str::trim))
            .find(|reason| !reason.eq_ignore_ascii_case("false"));
        let mut owners = meta.lifecycle.owners.iter();
        if let Some(reason) = reason {
            Some(Self::OptedOut(truncate(reason.into(), MAX_REASON_BYTES)))
        } else if owners.any(|owner| owner.is(&Pod::KIND)) {
            Some(Self::Ephemeral)
        } else {
            is_scratch(claim).then_some(Self::Scratch)
        }
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptedOut(reason) => write!(f, "no-backup: {reason}"),
            Self::Ephemeral => f.write_str("a pod owns it"),
            Self::Scratch => f.write_str("it belongs to a drill or a restore"),
        }
    }
}

/// Whether a drill or a restore made the claim for its own use.
pub fn is_scratch(claim: &Claim) -> bool {
    drill::is_copy(claim) || claim.meta.labels.contains(keys::RESTORE)
}

/// Whether the claim has a volume, is not being deleted, and is not exempt.
pub fn needs_backup(claim: &Claim) -> bool {
    claim.phase == ClaimPhase::Bound
        && !claim.meta.is_terminating()
        && Exemption::of(claim).is_none()
}

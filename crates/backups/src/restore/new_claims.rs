//! The claims that a restore creates from snapshots: scratch claims, or those of a clone.

use holdkeeper_api::backups::{BackupView, RestoreMethod, RestoredClaim, VolumeRestore, keys};
use holdkeeper_api::k8s::{Claim, ClaimPhase, StatefulSet};
use holdkeeper_api::{Labels, Meta, Quantity, Text, View, digest};

use super::live::LiveSet;
use super::observed::Observed;
use crate::claim_spec::{ClaimSpec, SELECTED_NODE};

/// Annotation on a claim that a restore created from a snapshot: the restore's UID.
pub const CREATED_BY: &str = "backups.holdkeeper.dev/created-by";

/// A scratch claim's name ends in this and a digest of the restore's UID.
const SCRATCH_INFIX: &str = "-restore";
const SCRATCH_DIGITS: usize = 8;

/// One claim that is to be filled from a snapshot.
pub struct WantedClaim<'a> {
    pub entry: &'a RestoredClaim,
    /// The name that it is created under.
    pub name: Text,
    pub ordinal: u32,
    pub spec: ClaimSpec,
    /// The claim of that name, whoever created it.
    pub existing: Option<&'a Claim>,
}

/// The name under which the volume for `claim` is made. A scratch claim's name has no ordinal at
/// its end, so no StatefulSet takes it for its own.
pub fn name_for(restore: &VolumeRestore, claim: &Text) -> Text {
    match restore.status.details.method {
        Some(RestoreMethod::Swap) => {
            let suffix = digest(&restore.meta.uid.to_string(), SCRATCH_DIGITS);
            format!("{claim}{SCRATCH_INFIX}{suffix}").into()
        }
        _ => claim.clone(),
    }
}

/// The StatefulSets whose claim or scratch claim could have this name. There may be several, since
/// a template's name can have dashes too.
pub fn possible_sets(claim: &str) -> impl Iterator<Item = &str> {
    let filled = match claim.rsplit_once(SCRATCH_INFIX) {
        Some((filled, suffix)) if suffix.len() == SCRATCH_DIGITS && !suffix.contains('-') => filled,
        _ => claim,
    };
    let stem = StatefulSet::split_ordinal(filled).map_or("", |(stem, _)| stem);
    stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..])
}

/// The claim whose snapshot fills `claim`.
pub fn source_of(restore: &VolumeRestore, claim: &str) -> Option<Text> {
    let template = StatefulSet::template_name(&restore.spec.stateful_set_name, claim)?;
    let (_, ordinal) = StatefulSet::split_ordinal(claim)?;
    Some(format!("{template}-{}-{ordinal}", restore.spec.source_name()).into())
}

/// Whether a scratch claim has to be made again to have `size`.
pub fn is_smaller(scratch: &Claim, size: Quantity) -> bool {
    scratch.capacity.max(scratch.requested) < size
}

pub fn is_created_by(restore: &VolumeRestore, claim: &Claim) -> bool {
    claim.meta.annotations.get(CREATED_BY) == Some(&restore.meta.uid.to_string())
}

pub fn wanted<'a>(restore: &'a VolumeRestore, observed: &'a Observed) -> Vec<WantedClaim<'a>> {
    let entries = restore.status.details.claims.iter();
    let wanted = entries.map(|entry| {
        let name = name_for(restore, &entry.name);
        WantedClaim {
            entry,
            ordinal: StatefulSet::split_ordinal(&entry.name).map_or(0, |(_, ordinal)| ordinal),
            spec: spec_for(restore, entry, observed),
            existing: observed.claim(&name),
            name,
        }
    });
    wanted.collect()
}

/// The class and modes of the live claim, else those that the snapshot records, else the template's.
/// The size is the largest of all, and the labels are those that the claim should end up with.
fn spec_for(restore: &VolumeRestore, entry: &RestoredClaim, observed: &Observed) -> ClaimSpec {
    let source = source_of(restore, &entry.name).unwrap_or_default();
    let snapshot = observed.snapshots.get(&entry.snapshot);
    let recorded = snapshot.and_then(|it| ClaimSpec::recorded_on(it.backup()));
    let template =
        |set: &Option<LiveSet>, claim| set.as_ref()?.template_of(claim).map(ClaimSpec::of);
    let own_template = template(&observed.live_set, &entry.name);

    let labels = match (&own_template, &observed.live_set) {
        (Some(template), Some(set)) => {
            let selector = set.view.selector.match_labels.iter();
            template.labels.iter().chain(selector).collect()
        }
        // A clone with the source's labels would be selected by the source's schedules and policies.
        _ if source != entry.name => Labels::default(),
        _ => recorded
            .as_ref()
            .map(|it| it.labels.clone())
            .unwrap_or_default(),
    };
    let live = observed.claim(&entry.name).or(observed.claim(&source));
    let candidates = [
        live.map(ClaimSpec::of),
        recorded,
        own_template,
        template(&observed.live_source, &source),
    ];
    let sizes = candidates.iter().flatten().map(|spec| spec.size);
    let size = sizes.chain(snapshot.and_then(|it| it.restore_size())).max();
    let first = candidates.into_iter().flatten().next();
    ClaimSpec {
        size: size.unwrap_or_default(),
        labels,
        ..first.unwrap_or_else(|| ClaimSpec {
            access_modes: vec!["ReadWriteOnce".into()],
            ..ClaimSpec::default()
        })
    }
}

impl WantedClaim<'_> {
    /// Its class. Once it exists, that includes the cluster's default.
    pub fn class(&self) -> Option<Text> {
        match self.existing {
            Some(claim) => claim.class.clone().map(Text::from),
            None => self.spec.class.clone(),
        }
    }

    pub fn is_bound(&self) -> bool {
        let is_bound = |claim: &Claim| claim.phase == ClaimPhase::Bound;
        self.existing
            .is_some_and(|it| is_bound(it) && !it.meta.is_terminating())
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.existing?.meta.annotations.get(SELECTED_NODE)
    }

    /// Whether its class provisions nothing until a node is selected. An unknown class may.
    pub fn needs_node(&self, observed: &Observed) -> bool {
        let class = self.class().and_then(|name| observed.classes.get(&name));
        class.is_none_or(|it| it.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"))
    }

    /// Whether it exists, and nothing happens until it is given a node.
    pub fn awaits_node(&self, observed: &Observed) -> bool {
        self.existing.is_some_and(|claim| claim.volume.is_none())
            && self.selected_node().is_none()
            && self.needs_node(observed)
    }
}

/// A scratch claim has none of the workload's labels, or schedules and policies would select it.
pub fn scratch_labels(restore: &VolumeRestore) -> Labels {
    let name = keys::label_value(restore.name());
    [(keys::RESTORE, &*name), (Meta::EXCLUDE_FROM_BACKUP, "true")]
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_and_its_scratch_claim_lead_to_the_same_sets() {
        let restore = serde_json::json!({
            "metadata": {"uid": "a"},
            "spec": {"statefulSetName": "db", "from": {"scheduleName": "db"}},
            "status": {"method": "Swap"},
        });
        let restore = serde_json::from_value(restore).unwrap();
        for (claim, sets) in [
            ("data-db-0", vec!["db"]),
            ("wal-log-my-db-12", vec!["log-my-db", "my-db", "db"]),
            ("data-restore-db-1234", vec!["restore-db", "db"]),
            ("data-db", vec![]),
        ] {
            let scratch = name_for(&restore, &claim.into());
            assert_ne!(scratch, claim);
            for name in [claim, &scratch] {
                assert_eq!(possible_sets(name).collect::<Vec<_>>(), sets, "{name}");
            }
        }
    }
}

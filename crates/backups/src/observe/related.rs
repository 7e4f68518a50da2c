//! The objects that show whether a ready snapshot has a flaw: its claim, or a group's members.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupKind, BackupView, VolumeSnapshot};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Text, Wait};
use holdkeeper_runtime::{Cache, Error, Query, Reader};

#[derive(Debug, Default)]
pub struct RelatedObjects {
    /// The current claim for each snapshot's `persistentVolumeClaimName`, if there is one.
    pub claims: BTreeMap<Text, Arc<Claim>>,
    /// The member snapshots of each group, by the name of the group.
    pub members: BTreeMap<Text, Vec<Arc<Backup>>>,
}

impl RelatedObjects {
    pub fn cached(backups: &[Arc<Backup>], cache: &Cache) -> Result<Self, Wait> {
        let mut related = Self::default();
        for backup in backups {
            let key = &backup.meta.key;
            if backup.kind == BackupKind::VolumeGroupSnapshot {
                let members = cache.find(&VolumeSnapshot::IN_GROUP, key)?.complete()?;
                let members = members.iter().map(|member| member.backup().clone());
                related.members.insert(key.name.clone(), members.collect());
            } else if let Some(name) = &backup.claim
                && !related.claims.contains_key(name)
                && let Some(claim) = cache.get(&key.sibling(name.clone()))?
            {
                related.claims.insert(name.clone(), claim);
            }
        }
        Ok(related)
    }

    /// The members of every group in a namespace.
    pub async fn live_members(namespace: &str, live: &Reader) -> Result<Self, Error> {
        let mut related = Self::default();
        let query = Query::in_namespace(namespace);
        let is_member = |snapshot: &VolumeSnapshot| snapshot.backup().group.is_some();
        for member in live.list_where(&query, is_member).await? {
            let group = member.backup().group.clone().unwrap_or_default();
            let members = related.members.entry(group).or_default();
            members.push(member.backup().clone());
        }
        Ok(related)
    }

    pub fn claim_of(&self, snapshot: &Backup) -> Option<&Claim> {
        self.claims.get(snapshot.claim.as_ref()?).map(Arc::as_ref)
    }

    pub fn members_of(&self, group: &Backup) -> &[Arc<Backup>] {
        self.members.get(group.name()).map_or(&[], Vec::as_slice)
    }
}

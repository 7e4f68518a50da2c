//! What a restore would do, shown before it is created.

use std::io::Write as _;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use holdkeeper_api::backups::{RestoreMethod, VolumeRestore};
use holdkeeper_api::k8s::{Claim, StatefulSet};
use holdkeeper_api::{Text, View};
use holdkeeper_runtime::{Query, Reader};
use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::command::print::print_line;
use crate::restore::{Chosen, Sets, choose};

pub struct Preview<'a> {
    pub chosen: Chosen,
    restore: &'a VolumeRestore,
    namespace: Sets,
}

impl<'a> Preview<'a> {
    /// Fails if the restore could only wait.
    pub async fn read(
        restore: &'a VolumeRestore,
        before: Option<Timestamp>,
        reader: &Reader,
    ) -> anyhow::Result<Self> {
        let (key, set) = (restore.key(), &restore.spec.stateful_set_name);
        let here = Query::in_namespace(&key.namespace);
        let is_rival = |other: &VolumeRestore| {
            other.spec.stateful_set_name == *set && !other.status.details.phase.is_finished()
        };
        if let Some(other) = reader.list_where(&here, is_rival).await?.first() {
            bail!(
                "RestoreConflict: the VolumeRestore {} of {set} is in the phase {}; wait for it, or delete it",
                other.name(),
                other.status.details.phase
            );
        }
        let could_be_own = |claim: &Claim| StatefulSet::template_name(set, claim.name()).is_some();
        let claims = reader.list_where(&here, could_be_own).await?;
        let namespace = Sets {
            sets: reader
                .list(&here)
                .await?
                .into_iter()
                .map(Arc::new)
                .collect(),
            claims: claims
                .iter()
                .map(|claim| Text::from(claim.name()))
                .collect(),
        };
        let schedule = key.sibling(restore.spec.from.schedule_name.clone());
        let catalog = Catalog::live(&schedule, reader).await?;
        let chosen = choose(restore, before, &catalog, &namespace)
            .map_err(|wait| anyhow!("{}: {}", wait.reason, wait.message))?;
        let names = chosen.claims.iter().map(|claim| claim.name.as_str());
        let existing: Vec<_> = names
            .filter(|name| namespace.claims.contains(*name))
            .collect();
        if chosen.method == RestoreMethod::Create && !existing.is_empty() {
            bail!(
                "ClaimExists: {}; add --replace to restore in place, or --as NAME for a clone",
                existing.join(", ")
            );
        }
        Ok(Self {
            chosen,
            restore,
            namespace,
        })
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let (spec, slot) = (&self.restore.spec, self.chosen.slot);
        print_line(&format!(
            "This restores the StatefulSet {} from the run of {slot} of {}.",
            self.restore.stateful_set(),
            spec.from.schedule_name
        ))?;
        for claim in &self.chosen.claims {
            let exists = self.namespace.claims.contains(&claim.name);
            let verb = if exists { "replace" } else { "create " };
            print_line(&format!("  {verb} {} from {}", claim.name, claim.snapshot))?;
        }
        if self.chosen.method != RestoreMethod::Swap {
            return Ok(());
        }
        let mut sets = self.namespace.sets.iter();
        if let Some(set) = sets.find(|set| set.name() == spec.stateful_set_name) {
            let pods = set
                .ordinals
                .clone()
                .map(|it| format!("{}-{it}", set.name()));
            let pods = pods.collect::<Vec<_>>().join(", ");
            match set.meta.controller() {
                _ if pods.is_empty() => {}
                Some(owner) => print_line(&format!(
                    "The {} {} owns it. When the restore reports StatefulSetOwned, and no sooner, pause its operator and stop {pods}.",
                    owner.kind, owner.name
                ))?,
                None => print_line(&format!("Once the new volumes are ready, it stops {pods}."))?,
            }
        }
        print_line(&format!(
            "What was written since {slot} stays on the old volumes, which are kept for {}.",
            spec.keep_previous
        ))
    }
}

/// Fails unless the user answers yes.
pub fn confirm() -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    write!(stdout, "Go ahead? [y/N] ")?;
    stdout.flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was changed; answer yes, or pass --yes"),
    }
}

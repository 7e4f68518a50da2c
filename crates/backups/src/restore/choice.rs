//! Which run a restore uses, and which snapshot fills which claim. The command shares this with the
//! controller, so that what it shows is what happens.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::backups::{ExistingClaims, RestoreMethod, RestoredClaim, VolumeRestore};
use holdkeeper_api::k8s::StatefulSet;
use holdkeeper_api::{Text, View, Wait};
use jiff::Timestamp;

use super::reasons;
use crate::catalog::{Catalog, Choice, StoredRun};

/// Keeps the status and the journal far below etcd's limit on an object's size.
const MAX_CLAIMS: usize = 256;

/// What the restore's namespace holds.
#[derive(Clone, Debug, Default)]
pub struct Sets {
    pub sets: Vec<Arc<StatefulSet>>,
    /// The names of the claims that could be those of the restore's StatefulSet.
    pub claims: BTreeSet<Text>,
}

pub struct Chosen {
    pub slot: Timestamp,
    pub method: RestoreMethod,
    pub claims: Vec<RestoredClaim>,
}

/// `before` limits the choice if the restore names no slot.
pub fn choose(
    restore: &VolumeRestore,
    before: Option<Timestamp>,
    catalog: &Catalog,
    namespace: &Sets,
) -> Result<Chosen, Wait> {
    let matcher = Matcher::new(restore, namespace);
    let (run, claims) = match restore.spec.from.slot {
        Some(slot) => matcher.of_slot(catalog, slot)?,
        None => matcher.latest(catalog, before)?,
    };
    if claims.len() > MAX_CLAIMS {
        let message = format!(
            "it would fill {} claims, and the limit is {MAX_CLAIMS}",
            claims.len()
        );
        return Err(reasons::TOO_MANY_CLAIMS.wait(restore.object_ref(), message));
    }
    let exists = |claim: &RestoredClaim| namespace.claims.contains(&claim.name);
    let swaps = restore.spec.existing_claims == ExistingClaims::Replace
        && (matcher.target.is_some() || claims.iter().any(exists));
    let method = if swaps {
        RestoreMethod::Swap
    } else {
        RestoreMethod::Create
    };
    matcher.check_unambiguous(&claims)?;
    let slot = run.slot;
    Ok(Chosen {
        slot,
        method,
        claims,
    })
}

/// Fails if a replica of `set` would keep its present data, or start without any.
pub fn check_covered(
    restore: &VolumeRestore,
    set: &StatefulSet,
    claims: &[RestoredClaim],
) -> Result<(), Wait> {
    let filled: BTreeSet<_> = claims.iter().map(|claim| claim.name.as_str()).collect();
    let mut active = set.ordinals.clone().flat_map(|ordinal| {
        let templates = set.templates.iter();
        let wanted = templates.filter(|template| is_wanted(restore, &template.name));
        wanted.map(move |template| format!("{}-{}-{ordinal}", template.name, set.name()))
    });
    match active.find(|name| !filled.contains(name.as_str())) {
        Some(name) => Err(missing(restore, &format!("has no snapshot for {name}"))),
        None => Ok(()),
    }
}

fn is_wanted(restore: &VolumeRestore, template: &str) -> bool {
    let names = &restore.spec.template_names;
    names.is_empty() || names.iter().any(|name| name == template)
}

fn missing(restore: &VolumeRestore, problem: &str) -> Wait {
    let message = format!("the run of {} {problem}", restore.spec.from.schedule_name);
    reasons::SNAPSHOT_MISSING.wait(restore.object_ref(), message)
}

type Matched<'a> = Result<(&'a StoredRun, Vec<RestoredClaim>), Wait>;

struct Matcher<'a> {
    restore: &'a VolumeRestore,
    namespace: &'a Sets,
    target: Option<&'a StatefulSet>,
    source: Option<&'a StatefulSet>,
}

impl<'a> Matcher<'a> {
    fn new(restore: &'a VolumeRestore, namespace: &'a Sets) -> Self {
        let named = |name: &str| {
            let mut sets = namespace.sets.iter().map(Arc::as_ref);
            sets.find(|set| set.name() == name)
        };
        Self {
            restore,
            namespace,
            target: named(&restore.spec.stateful_set_name),
            source: named(restore.spec.source_name()),
        }
    }

    fn of_slot(&self, catalog: &'a Catalog, slot: Timestamp) -> Matched<'a> {
        let run = catalog.at(slot).map_err(|cause| self.no_run(&cause.0))?;
        let claims = self.claims_of(run)?;
        // Another workload's failed snapshot does not matter, if it is known what this one needs.
        let needs_are_known = self.target.is_some_and(|set| !set.ordinals.is_empty());
        match &run.incomplete {
            Some(cause) if !needs_are_known => {
                Err(missing(self.restore, &format!("is incomplete: {cause}")))
            }
            _ => Ok((run, claims)),
        }
    }

    fn latest(&self, catalog: &'a Catalog, before: Option<Timestamp>) -> Matched<'a> {
        let newest = catalog.choose(before.map_or(Choice::Latest, Choice::Before));
        let newest = newest.map_err(|cause| self.no_run(&cause.0))?;
        let matched = |run| Ok((run, self.claims_of(run)?));
        // A run without a recorded size is complete only if it has every claim that is needed.
        let earlier = catalog.runs.iter().rev().filter(|run| {
            newest.run_size.is_none()
                && run.slot < newest.slot
                && run.is_complete()
                && before.is_none_or(|time| run.last_cut() < time)
        });
        matched(newest).or_else(|wait| {
            earlier
                .map(matched)
                .find(Result::is_ok)
                .unwrap_or(Err(wait))
        })
    }

    fn claims_of(&self, run: &StoredRun) -> Result<Vec<RestoredClaim>, Wait> {
        let spec = &self.restore.spec;
        let mut claims = Vec::new();
        let mut templates = BTreeSet::new();
        for snapshot in &run.snapshots {
            let Some((template, ordinal)) = self.template_and_ordinal(&snapshot.claim) else {
                continue;
            };
            if let Some(problem) = &snapshot.problem {
                let problem = format!("has a snapshot of {} that {problem}", snapshot.claim);
                return Err(missing(self.restore, &problem).behind(snapshot.backup.object_ref()));
            }
            templates.insert(template);
            let name = format!("{template}-{}-{ordinal}", spec.stateful_set_name);
            let (snapshot, uid) = (snapshot.backup.name(), &snapshot.backup.meta.uid);
            claims.push(RestoredClaim::new(
                name.into(),
                snapshot.clone(),
                uid.clone(),
            ));
        }
        let mut named = spec.template_names.iter();
        if let Some(template) = named.find(|name| !templates.contains(name.as_str())) {
            let problem = format!("has no snapshot for a claim template {template}");
            return Err(missing(self.restore, &problem));
        }
        if claims.is_empty() {
            let problem = format!("has no snapshot of a claim of {}", spec.source_name());
            return Err(missing(self.restore, &problem));
        }
        if let Some(set) = self.target {
            check_covered(self.restore, set, &claims)?;
            self.check_stopped_set_covered(set, &claims)?;
        }
        Ok(claims)
    }

    /// `None` if the claim is not one of the source's that is to be restored.
    fn template_and_ordinal<'c>(&self, claim: &'c str) -> Option<(&'c str, u32)> {
        let template = StatefulSet::template_name(self.restore.spec.source_name(), claim)?;
        let (_, ordinal) = StatefulSet::split_ordinal(claim)?;
        let has_template = |set: &StatefulSet| set.templates.iter().any(|it| it.name == template);
        let belongs = match self.target.or(self.source) {
            Some(set) => has_template(set),
            // The name data-my-db-0 also fits a template data-my of db.
            None => !self
                .namespace
                .sets
                .iter()
                .any(|it| it.template_of(claim).is_some()),
        };
        (belongs && is_wanted(self.restore, template)).then_some((template, ordinal))
    }

    /// A set at zero replicas does not say how many it will have, so each of its claims counts.
    fn check_stopped_set_covered(
        &self,
        set: &StatefulSet,
        claims: &[RestoredClaim],
    ) -> Result<(), Wait> {
        let uncovered = self.namespace.claims.iter().find(|name| {
            let template = set.template_of(name);
            set.ordinals.is_empty()
                && template.is_some_and(|(template, _)| is_wanted(self.restore, &template.name))
                && !claims.iter().any(|claim| claim.name == **name)
        });
        uncovered.map_or(Ok(()), |name| {
            Err(missing(
                self.restore,
                &format!("has no snapshot for {name}"),
            ))
        })
    }

    /// Fails if another StatefulSet would give its claims the same names.
    fn check_unambiguous(&self, claims: &[RestoredClaim]) -> Result<(), Wait> {
        let sets = self.namespace.sets.iter();
        for other in sets.filter(|set| set.name() != self.restore.spec.stateful_set_name) {
            if let Some(claim) = claims
                .iter()
                .find(|it| other.template_of(&it.name).is_some())
            {
                let message = format!(
                    "the claim {} could also be one of the StatefulSet {}",
                    claim.name,
                    other.name()
                );
                let wait = reasons::AMBIGUOUS_CLAIMS.wait(self.restore.object_ref(), message);
                return Err(wait.behind(other.object_ref()));
            }
        }
        Ok(())
    }

    fn no_run(&self, message: &str) -> Wait {
        reasons::NO_COMPLETE_RUN.wait(self.restore.object_ref(), message)
    }
}

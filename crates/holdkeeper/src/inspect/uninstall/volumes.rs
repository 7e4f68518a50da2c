//! Journals, the finalizers of policies, and claim templates that a manifest may no longer match.

use std::collections::BTreeSet;

use anyhow::Context as _;
use holdkeeper_api::View;
use holdkeeper_api::k8s::{ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{ClaimDeletionPolicy, Journal, Policy, PolicySpec, TemplateUpdate};
use holdkeeper_runtime::{Query, Reader};
use serde_json::json;

use super::finding::{Fallback, Finding, Findings, patch_command, without_finalizer};
use crate::inspect::cluster_state::{ClusterState, unless_forbidden};

pub async fn check(
    reader: &Reader,
    state: &ClusterState,
    found: &mut Findings,
) -> anyhow::Result<()> {
    let journals = reader.list::<Journal>(&reader.extent_of::<Journal>()).await;
    let journals = journals.context("cannot check the journals")?;
    found.stranded.extend(journals.iter().map(journal));
    let policies = state.policies.iter();
    found.stranded.extend(policies.clone().filter_map(policy));

    let recreated: BTreeSet<_> = policies
        .filter(|it| it.spec.template_update == TemplateUpdate::Recreate)
        .filter_map(|it| Some(it.key().sibling(it.spec.stateful_set_name.clone()?)))
        .collect();
    if recreated.is_empty() {
        return Ok(());
    }
    let is_recreated =
        |set: &StatefulSet| recreated.contains(set.key()) && set.meta.controller().is_none();
    let sets = unless_forbidden(reader.list_where(&Query::all(), is_recreated).await);
    match sets.context("cannot check the StatefulSets")? {
        Some(sets) => found.warnings.extend(sets.iter().map(templates)),
        None => found.unchecked.push(StatefulSet::KIND),
    }
    Ok(())
}

fn journal(journal: &Journal) -> Finding {
    let set = &journal.stateful_set;
    let command = format!(
        "holdkeeper journal restore {} -n {} --controller-namespace {}",
        set.name,
        set.namespace,
        journal.key().namespace
    );
    Finding {
        object: StatefulSet::KIND.object(set),
        problem: "it is being re-created, and its journal may hold the only copy".to_owned(),
        cure: format!("Wait for its VolumePolicy to be Ready, or run `{command}`."),
        fallback: Fallback::command("Finish the re-creation:", command),
    }
}

fn policy(policy: &Policy) -> Option<Finding> {
    const FINALIZER: &str = PolicySpec::FINALIZER;
    // Under Delete, a later installation would add the finalizer again.
    let mut patch = without_finalizer(policy, FINALIZER);
    patch["spec"]["claimDeletionPolicy"] = json!(ClaimDeletionPolicy::Retain);
    policy.meta.has_finalizer(FINALIZER).then(|| Finding {
        object: policy.object_ref(),
        problem: format!("its finalizer {FINALIZER} would keep it, and its namespace, for ever"),
        cure: "Set spec.claimDeletionPolicy to Retain while Holdkeeper runs.".to_owned(),
        fallback: Fallback::command(
            "Remove the finalizer, which keeps every claim:",
            patch_command(policy, patch),
        ),
    })
}

/// Only a warning, since the manifest is not in the cluster, and may well have the live sizes.
fn templates(set: &StatefulSet) -> Finding {
    let describe = |template: &ClaimTemplate| {
        let class = template.attributes_class.as_ref();
        let class = class.map(|class| format!(" and the attributes class {class}"));
        let (name, size) = (&template.name, template.size);
        format!("{name} has {size}{}", class.unwrap_or_default())
    };
    let live: Vec<_> = set.templates.iter().map(describe).collect();
    Finding {
        object: set.object_ref(),
        problem: "without Holdkeeper, an upgrade or a rollback is refused unless its claim templates equal the live ones".to_owned(),
        cure: format!(
            "Put these in its manifest or Helm values, and never force a replacement: {}.",
            live.join(", ")
        ),
        fallback: Fallback::Same,
    }
}

//! Follows recorded waits from an object to whatever is in its way, and on from there.

use holdkeeper_api::backups::BackupPolicy;
use holdkeeper_api::k8s::{Claim, Node, StatefulSet};
use holdkeeper_api::{ObjectRef, View, Wait};
use jiff::Timestamp;
use serde::Serialize;

use crate::inspect::activity::{self, moment, span};
use crate::inspect::cluster_state::ClusterState;
use crate::inspect::screen::{DIMMED, HEADING, PLAIN, Screen, style_of};

/// How many waits are shown for a blocker, the most severe first.
const WAITS_OF_A_BLOCKER: usize = 3;

/// One object of the chain.
#[derive(Serialize)]
pub struct Link {
    pub object: ObjectRef,
    /// What it is doing.
    pub facts: Vec<String>,
    pub waits: Vec<Cause>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    #[serde(flatten)]
    pub wait: Wait,
    pub recorded_by: ObjectRef,
    /// The blocker, unless it appears earlier in the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind: Option<Link>,
}

impl Link {
    pub fn follow(subject: &ObjectRef, state: &ClusterState) -> Self {
        Self::visit(subject, usize::MAX, state, &mut Visited::default())
    }

    fn visit<'a>(
        object: &ObjectRef,
        limit: usize,
        state: &'a ClusterState,
        visited: &mut Visited<'a>,
    ) -> Self {
        visited.objects.push(object.clone());
        let owners = owners_for(object, state);
        let mut waits: Vec<_> = state
            .waits()
            .filter(|(owner, wait)| wait.subject == *object || owners.contains(owner))
            .collect();
        waits.sort_by_key(|(_, wait)| wait.severity);
        // One wait can be recorded twice, for example by each group of a node.
        waits.retain(|(_, wait)| visited.is_new(wait));
        waits.truncate(limit);

        let causes = waits.into_iter().map(|(recorded_by, wait)| Cause {
            behind: (wait.blocker.as_ref())
                .filter(|blocker| !visited.objects.contains(blocker))
                .map(|blocker| Self::visit(blocker, WAITS_OF_A_BLOCKER, state, visited)),
            wait: wait.clone(),
            recorded_by,
        });
        Self {
            object: object.clone(),
            waits: causes.collect(),
            facts: facts_about(object, state),
        }
    }

    /// Every object that the chain names.
    pub fn objects(&self) -> Vec<&ObjectRef> {
        let mut objects = vec![&self.object];
        for cause in &self.waits {
            objects.push(&cause.recorded_by);
            objects.extend(cause.behind.iter().flat_map(Self::objects));
        }
        objects
    }

    pub fn show(&self, screen: &mut Screen, now: Timestamp) {
        let summary = if self.waits.iter().any(|it| it.wait.needs_person(now)) {
            "needs a person"
        } else if self.waits.is_empty() {
            "has no recorded wait"
        } else {
            "is waiting"
        };
        screen.line(0, HEADING, format!("{} {summary}", self.object));
        self.show_details(screen, 1, now);
    }

    fn show_details(&self, screen: &mut Screen, depth: usize, now: Timestamp) {
        for fact in &self.facts {
            screen.line(depth, PLAIN, fact);
        }
        for Cause {
            wait,
            recorded_by,
            behind,
        } in &self.waits
        {
            let text = wait.shown_under(&self.object);
            screen.line(
                depth,
                style_of(wait.severity),
                format!("{}: {text}", wait.reason),
            );
            let age = wait.since.map(|since| format!(" for {}", span(since, now)));
            let inner = depth + 1;
            screen.line(
                inner,
                DIMMED,
                format!("recorded by {recorded_by}{}", age.unwrap_or_default()),
            );
            if let Some(deadline) = wait.deadline {
                screen.line(
                    inner,
                    PLAIN,
                    format!("ends by {} at the latest", moment(deadline, now)),
                );
            }
            screen.line(inner, PLAIN, format!("to clear it: {}", wait.remedy));
            if let Some(blocker) = &wait.blocker {
                screen.line(inner, HEADING, format!("behind {blocker}"));
            }
            if let Some(link) = behind {
                link.show_details(screen, inner + 1, now);
            }
        }
    }
}

/// The objects and waits that are in the chain already.
#[derive(Default)]
struct Visited<'a> {
    objects: Vec<ObjectRef>,
    waits: Vec<&'a Wait>,
}

impl<'a> Visited<'a> {
    fn is_new(&mut self, wait: &'a Wait) -> bool {
        let is_new = !self.waits.iter().any(|known| {
            (&known.subject, &known.reason, &known.message)
                == (&wait.subject, &wait.reason, &wait.message)
        });
        self.waits.push(wait);
        is_new
    }
}

/// The resources all of whose waits concern `object`.
fn owners_for(object: &ObjectRef, state: &ClusterState) -> Vec<ObjectRef> {
    let mut owners = vec![object.clone()];
    if object.kind == Node::KIND.name {
        let fences = state.fences.iter();
        owners.extend(
            fences
                .filter(|fence| fence.spec.node_name == object.name)
                .map(View::object_ref),
        );
        let powers = state
            .powers
            .iter()
            .filter(|power| power.name() == object.name);
        owners.extend(powers.map(View::object_ref));
        let remediations = state
            .remediations
            .iter()
            .filter(|it| it.node_name() == object.name);
        owners.extend(remediations.map(View::object_ref));
    } else if object.kind == StatefulSet::KIND.name {
        let policies = state.policies.iter().filter(|policy| {
            policy.key().namespace == object.namespace
                && policy.spec.stateful_set_name.as_ref() == Some(&object.name)
        });
        owners.extend(policies.map(View::object_ref));
        let restores = state.restores.iter();
        let restores = restores.filter(|restore| restore.stateful_set() == object.key());
        owners.extend(restores.map(View::object_ref));
    }
    owners
}

fn facts_about(object: &ObjectRef, state: &ClusterState) -> Vec<String> {
    let now = state.now;
    let owners = owners_for(object, state);
    let mut facts = Vec::new();
    let mut add_fact = |source: ObjectRef, fact: String| {
        facts.push(if source == *object {
            fact
        } else {
            format!("{source}: {fact}")
        });
    };
    for fence in &state.fences {
        let is_past_fence =
            fence.status.details.released_at.is_some() && fence.object_ref() != *object;
        if owners.contains(&fence.object_ref()) && !is_past_fence {
            add_fact(fence.object_ref(), activity::of_fence(fence, now));
        }
    }
    let powers = state
        .powers
        .iter()
        .map(|it| (it.object_ref(), activity::of_power(it)));
    let remediations = state
        .remediations
        .iter()
        .map(|it| (it.object_ref(), activity::of_remediation(it)));
    for (source, fact) in powers
        .chain(remediations)
        .filter(|(source, _)| owners.contains(source))
    {
        add_fact(source, fact);
    }
    for group in &state.groups {
        if group.object_ref() == *object {
            add_fact(group.object_ref(), activity::of_group(group, now));
        }
        for update in &group.status.details.updating {
            if object.kind == Node::KIND.name && update.node == object.name {
                add_fact(group.object_ref(), activity::of_update(update, now));
            }
        }
        for failure in &group.status.details.rollout.failures {
            if object.kind == Node::KIND.name && failure.node == object.name {
                add_fact(
                    group.object_ref(),
                    activity::of_failure(failure, group, now),
                );
            }
        }
    }
    for policy in &state.policies {
        if owners.contains(&policy.object_ref()) {
            add_fact(policy.object_ref(), activity::of_policy(policy));
        }
        for claim in &policy.status.details.claims {
            if Claim::KIND.object(&policy.key().sibling(claim.status.name.clone())) == *object {
                add_fact(policy.object_ref(), activity::of_claim(claim));
            }
        }
    }
    for schedule in &state.schedules {
        let is_asked_about = schedule.object_ref() == *object;
        let is_same_namespace = schedule.key().namespace == object.namespace;
        for run in &schedule.status.details.runs {
            let is_part = run.parts.iter().any(|part| {
                let covered = object.kind == Claim::KIND.name
                    && part.claims.iter().any(|claim| claim.name == object.name);
                covered || (object.kind == run.kind.api().name && part.name == object.name)
            });
            if is_asked_about || (is_same_namespace && is_part) {
                add_fact(schedule.object_ref(), activity::of_run(run, now));
            }
        }
        if is_asked_about {
            add_fact(schedule.object_ref(), activity::of_schedule(schedule, now));
        }
    }
    for restore in &state.restores {
        let mut claims = restore.status.details.claims.iter();
        let fills_it =
            claims.any(|it| Claim::KIND.object(&restore.key().sibling(it.name.clone())) == *object);
        if fills_it || owners.contains(&restore.object_ref()) {
            add_fact(restore.object_ref(), activity::of_restore(restore, now));
        }
    }
    facts.extend(backup_policy_fact(object, state));
    facts
}

/// What a BackupPolicy is doing, or that it keeps a schedule.
fn backup_policy_fact(object: &ObjectRef, state: &ClusterState) -> Option<String> {
    let mut policies = state.backup_policies.iter();
    if let Some(policy) = policies.find(|policy| policy.object_ref() == *object) {
        return Some(activity::of_backup_policy(policy));
    }
    let mut schedules = state.schedules.iter();
    let schedule = schedules.find(|schedule| schedule.object_ref() == *object)?;
    let owner = schedule.meta.controller()?;
    owner.is(&BackupPolicy::KIND).then(|| {
        let name = &owner.name;
        format!("the BackupPolicy {name} keeps it, and puts back any edit")
    })
}

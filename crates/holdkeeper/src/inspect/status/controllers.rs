//! What each controller is doing, with the work in progress first.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{Ledger, UpdateGroup};
use holdkeeper_api::volumes::Policy;
use holdkeeper_api::{Area, Flags, Key, Kind, Mode, ObjectRef, View, counted};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::inspect::activity;
use crate::inspect::cluster_state::ClusterState;

pub const ACTIVE: &str = "active";
pub const UNKNOWN: &str = "unknown";

#[derive(Serialize)]
pub struct ControllerStatus {
    pub controller: &'static str,
    pub mode: &'static str,
    pub summary: String,
    /// The summary's figures, unless they are unknown.
    pub counts: Option<Value>,
    pub items: Vec<Item>,
}

#[derive(Serialize)]
pub struct Item {
    pub object: ObjectRef,
    pub doing: String,
    /// The part of the resource's status that `doing` describes.
    pub data: Value,
}

/// A summary in words and in figures, and the items.
type Overview = (String, Value, Vec<Item>);

/// `flags` are those in force, if the user may read them.
pub fn of(state: &ClusterState, ledger: &Ledger, flags: Option<&Flags>) -> Vec<ControllerStatus> {
    let status = |area: Area, kind: Kind, (summary, counts, items): Overview| ControllerStatus {
        controller: area.name(),
        mode: match flags.map(|flags| area.mode(flags)) {
            Some(Mode::Active) => ACTIVE,
            Some(Mode::DryRun) => "dry run",
            Some(Mode::Waiting(_)) => "waiting for a good flag",
            Some(Mode::Off) => "off",
            None => UNKNOWN,
        },
        summary: if state.unknown.contains(&kind) {
            UNKNOWN.to_owned()
        } else {
            summary
        },
        counts: (!state.unknown.contains(&kind)).then_some(counts),
        items,
    };
    vec![
        status(Area::Volumes, Policy::KIND, volumes(state)),
        status(Area::Fencing, Fence::KIND, fencing(state)),
        status(Area::Backups, BackupSchedule::KIND, backups(state)),
        status(Area::Updates, UpdateGroup::KIND, updates(state, ledger)),
    ]
}

fn item(object: &impl View, doing: String, data: &impl Serialize) -> Item {
    Item {
        object: object.object_ref(),
        doing,
        data: json!(data),
    }
}

fn volumes(ClusterState { policies, .. }: &ClusterState) -> Overview {
    let claims: usize = policies
        .iter()
        .map(|policy| policy.status.details.claim_count)
        .sum();
    let busy = policies
        .iter()
        .filter(|policy| !policy.status.standing.is_ready());
    (
        format!(
            "{}, {}",
            counted(policies.len(), "policy", "policies"),
            counted(claims, "claim", "claims")
        ),
        json!({"policies": policies.len(), "claims": claims}),
        busy.map(|policy| item(policy, activity::of_policy(policy), &policy.status.details))
            .collect(),
    )
}

fn fencing(ClusterState { fences, now, .. }: &ClusterState) -> Overview {
    let open = fences
        .iter()
        .filter(|fence| fence.is_open() || fence.fences_node());
    let items: Vec<_> = open
        .map(|fence| {
            item(
                fence,
                activity::of_fence(fence, *now),
                &fence.status.details,
            )
        })
        .collect();
    let released = fences.len() - items.len();
    (
        format!(
            "{}, {released} released",
            counted(items.len(), "open fence", "open fences")
        ),
        json!({"open": items.len(), "released": released}),
        items,
    )
}

fn backups(
    ClusterState {
        schedules,
        backup_policies,
        restores,
        now,
        ..
    }: &ClusterState,
) -> Overview {
    let mut items = Vec::new();
    for schedule in schedules {
        let runs = schedule.status.details.runs.iter();
        items.extend(runs.map(|run| item(schedule, activity::of_run(run, *now), run)));
    }
    let mut summary = format!(
        "{}, {} running",
        counted(schedules.len(), "schedule", "schedules"),
        items.len()
    );
    let mut counts = json!({"schedules": schedules.len(), "running": items.len()});
    let restoring = restores
        .iter()
        .filter(|it| !it.status.details.phase.is_finished());
    let restoring: Vec<_> = restoring
        .map(|it| item(it, activity::of_restore(it, *now), &it.status.details))
        .collect();
    if !restoring.is_empty() {
        summary = format!(
            "{summary}, {} under way",
            counted(restoring.len(), "restore", "restores")
        );
        counts["restoring"] = json!(restoring.len());
        items.splice(..0, restoring);
    }
    items.extend(
        backup_policies
            .iter()
            .map(|it| item(it, activity::of_backup_policy(it), &it.status.details)),
    );
    let mut soonest: Vec<_> = schedules.iter().collect();
    soonest.sort_by_key(|schedule| schedule.status.details.next_run.unwrap_or(Timestamp::MAX));
    items.extend(soonest.into_iter().map(|schedule| {
        item(
            schedule,
            activity::of_schedule(schedule, *now),
            &schedule.status.details,
        )
    }));
    (summary, counts, items)
}

fn updates(ClusterState { groups, now, .. }: &ClusterState, ledger: &Ledger) -> Overview {
    let mut updating: Vec<_> = groups
        .iter()
        .flat_map(|group| &group.status.details.updating)
        .collect();
    updating.sort_by_key(|update| (update.since, &update.node));
    updating.dedup();
    // The ledger may have more: a group lists at most 32 nodes, and a slot outlives a deleted group.
    let mut unlisted = ledger.slots.clone();
    for update in &updating {
        unlisted.remove(&update.node);
    }
    let nodes = updating.len() + unlisted.len();
    let counts = json!({"groups": groups.len(), "updating": nodes});
    let summary = format!(
        "{}, {} being updated",
        counted(groups.len(), "group", "groups"),
        counted(nodes, "node", "nodes")
    );

    // The groups go first: each line sums up many nodes, and names the next window.
    let mut busiest: Vec<_> = groups.iter().collect();
    busiest.sort_by_key(|group| {
        let details = &group.status.details;
        (
            details.updating.is_empty(),
            details.waiting == Some(0),
            details.window_opens.unwrap_or(Timestamp::MAX),
        )
    });
    let groups = busiest.into_iter().map(|group| {
        item(
            group,
            activity::of_group(group, *now),
            &group.status.details,
        )
    });
    let nodes = updating.into_iter().map(|update| Item {
        object: Node::KIND.object(&Key::cluster(update.node.clone())),
        doing: activity::of_update(update, *now),
        data: json!(update),
    });
    let holders = unlisted.into_iter().map(|(node, slot)| Item {
        object: Node::KIND.object(&Key::cluster(node)),
        doing: format!("has held a slot for {}", activity::span(slot.since, *now)),
        data: json!({"since": slot.since}),
    });
    (
        summary,
        counts,
        groups.chain(nodes).chain(holders).collect(),
    )
}

//! Plans for which `observe` has not read a node's pods.

use holdkeeper_api::updates::Phase;
use holdkeeper_api::updates::handshake::{DONE, GRANTED, REQUESTED};
use serde_json::json;

use super::world::{World, cause};
use crate::step::{Action, Purpose};

fn disrupts_or_frees(action: &Action) -> bool {
    matches!(
        action,
        Action::Reserve(_)
            | Action::Evict(..)
            | Action::EndSettling(..)
            | Action::Write(Purpose::Cordon | Purpose::Grant, _)
    )
}

#[test]
fn no_step_of_an_update_takes_unread_pods_for_none() {
    for preflight in [true, false] {
        let mut world = World::new(&["a"], json!({"drain": {"preflight": preflight}}));
        world.add_pod("db-0", "a", "StatefulSet/db");
        world.annotate("a", REQUESTED, "t");
        let mut withheld = 0;
        loop {
            let (read, unread) = (world.plan(), world.plan_without_workloads());
            // Without the preflight, a reservation does not depend on pods.
            let needs_pods = |action: &Action| {
                disrupts_or_frees(action) && (preflight || !matches!(action, Action::Reserve(_)))
            };
            assert!(
                !unread.steps.iter().any(|it| needs_pods(&it.action)),
                "{:#?}",
                unread.steps
            );
            if read.steps.iter().any(|it| needs_pods(&it.action)) {
                assert_eq!(cause(&unread, "a").0, "Reserving");
                withheld += 1;
            }
            if world.phase("a") == Some(Phase::Granted) && world.annotation("a", DONE).is_none() {
                world.annotate("a", DONE, "t");
            } else if !world.take(&read) {
                break;
            }
        }
        // The cordon, the eviction, the grant and the end of settling, and two plans that reserve.
        assert_eq!(withheld, if preflight { 6 } else { 4 });
        assert_eq!(
            (world.phase("a"), world.annotation("a", GRANTED)),
            (None, None)
        );
    }
}

#[test]
fn an_unread_node_keeps_its_place_and_causes_another_reconcile() {
    let mut world = World::new(&["a", "b"], json!({"drain": {"enabled": false}}));
    world.label("a", "disks", "local");
    world.set_group(
        "drained",
        json!({"nodeSelector": {"matchLabels": {"disks": "local"}}}),
    );
    world.annotate("a", REQUESTED, "t");
    world.annotate("b", REQUESTED, "t");
    let plan = world.plan_without_workloads();
    assert_eq!(cause(&plan, "b"), ("BudgetFull", "a"));
    assert_eq!(plan.wake, Some(world.now));
}

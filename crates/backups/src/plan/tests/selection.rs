//! Claims that enter and leave a schedule's selection.

use std::sync::Arc;

use holdkeeper_api::Labels;
use holdkeeper_api::backups::keys;
use serde_json::json;

use super::world::World;

const WARNING: &str = "ClaimNoLongerSelected";

#[test]
fn a_claim_that_drops_out_is_named_until_someone_decides() {
    let snapshots = json!({"allClaims": true, "storageClassNames": ["rbd"]});
    let mut world = World::new(json!({"snapshots": snapshots})).with_claims(3);
    for claim in &mut world.claims[..2] {
        Arc::make_mut(claim).class = Some("rbd".into());
    }
    world.run_until("2026-04-01T13:00:00Z");
    assert_eq!((world.created.len(), world.wait(WARNING)), (2, None));

    Arc::make_mut(&mut world.claims[1]).class = Some("nfs".into());
    world.run_until("2026-04-01T14:00:00Z");
    assert_eq!(world.last_run().message, "1 of 1 backups are ready");
    assert_eq!(world.wait(WARNING).unwrap().subject.name, "c0001");
    assert!(world.schedule.status.standing.is_ready());

    let annotate = |world: &mut World, annotations: Labels| {
        Arc::make_mut(&mut world.claims[1]).meta.annotations = annotations;
        world.settle().wait(WARNING).is_some()
    };
    let opted_out = Labels::from_iter([(keys::NO_BACKUP, "a cache")]);
    assert!(!annotate(&mut world, opted_out));
    assert!(annotate(&mut world, Labels::default()));

    world
        .backups
        .retain(|it| it.claim.as_deref() != Some("c0001"));
    assert_eq!(world.settle().wait(WARNING), None);
}

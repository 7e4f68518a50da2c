//! external-snapshotter 8: the snapshot controller, and the sidecar of every CSI driver.
//!
//! ```text
//! VolumeGroupSnapshot ──groups──► VolumeGroupSnapshotContent ─┐
//!         │ members                                           ├─sidecar─► driver ─► Backend
//! VolumeSnapshot ───controller──► VolumeSnapshotContent ──────┘
//! ```
//!
//! A pass makes one step for each object, and that write brings on the next pass.

mod controller;
mod driver;
mod groups;
mod objects;
mod sidecar;

use std::time::Duration;

use self::driver::{Driver, Fault, Faults};
use self::objects::{Family, GROUPS, SNAPSHOTS};
use super::StandIn;
use crate::cluster::Cluster;
use crate::fixtures::{DRIVER, RBD_DRIVER};
use crate::simulation::mirror::{CLAIM, VOLUME};

/// Steers the driver behind the simulated snapshot controller.
///
/// A fault applies to the snapshots of one claim, or of all for `"*"`, and replaces the one that was
/// set under that name. A group is cut only when all of its claims can be.
#[derive(Clone)]
pub struct Snapshotter {
    stand_in: StandIn,
    faults: Faults,
}

impl Cluster {
    /// Starts the snapshot controller. The drivers of [`fixtures`](crate::fixtures) get default classes
    /// under their own names, unless they have some. Any other driver is served once it has a class.
    pub fn simulate_snapshots(&self) -> Snapshotter {
        let mut kinds = vec![CLAIM, VOLUME];
        for family in [&SNAPSHOTS, &GROUPS] {
            self.add_default_classes(family);
            kinds.extend([family.kind, family.content, family.class]);
        }
        let faults = Faults::default();
        let mut driver = Driver::new(self.csi().ledger(), faults.clone());
        let stand_in = self.reconcile(&kinds, move |mirror| {
            groups::pass(mirror);
            controller::pass(mirror);
            sidecar::pass(mirror, &mut driver);
        });
        Snapshotter { stand_in, faults }
    }

    fn add_default_classes(&self, family: &Family) {
        let classes = self.list(family.class);
        for driver in [DRIVER, RBD_DRIVER] {
            if !classes.iter().any(|class| family.is_default(class, driver)) {
                self.apply(family.default_class(driver));
            }
        }
    }
}

impl Snapshotter {
    /// Stops the controller and the sidecar. Finalizers stay where they are.
    #[track_caller]
    pub fn stop(&self) {
        self.stand_in.stop();
    }

    /// Answers each try at a cut with a final error.
    pub fn fail_cuts(&self, claim: &str, message: &str) {
        self.faults.set(claim, Fault::CutFails(message.to_owned()));
    }

    /// Answers each try at a cut with `DeadlineExceeded`. The sidecar then does not know whether a
    /// snapshot exists, so it goes on trying even after a deletion.
    pub fn time_out_cuts(&self, claim: &str) {
        self.faults.set(claim, Fault::CutTimesOut);
    }

    /// Leaves each call for a cut unanswered.
    pub fn hold_cuts(&self, claim: &str) {
        self.faults.set(claim, Fault::CutHangs);
    }

    /// Makes each cut take so long.
    pub fn slow_cuts(&self, claim: &str, duration: Duration) {
        self.faults.set(claim, Fault::CutTakes(duration));
    }

    /// Cuts snapshots but leaves them unready, as during an upload. A group turns ready regardless.
    pub fn hold_readiness(&self, claim: &str) {
        self.faults.set(claim, Fault::StaysUnready);
    }

    /// Answers each try at a deletion with an error.
    pub fn fail_deletions(&self, claim: &str) {
        self.faults.set(claim, Fault::DeletionFails);
    }

    /// Leaves each call for a deletion unanswered.
    pub fn hold_deletions(&self, claim: &str) {
        self.faults.set(claim, Fault::DeletionHangs);
    }

    /// Ends the fault that was set under this name.
    pub fn recover(&self, claim: &str) {
        self.faults.clear(claim);
    }
}

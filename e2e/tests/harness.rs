//! Tests of the harness itself. They need no `holdkeeper` binary.

mod cleanup;
mod crash;
mod csi_addons;
mod nodes;
mod plane;
mod prometheus;
mod provisioner;
mod proxy;
mod resizer;
mod simulation;
mod snapshots;

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The message with which `scenario` fails.
fn failure_of(scenario: impl FnOnce()) -> String {
    let panic = catch_unwind(AssertUnwindSafe(scenario)).expect_err("the scenario passed");
    *panic.downcast::<String>().expect("a formatted message")
}

//! Grows and syncs the claims that a VolumePolicy covers.
//!
//! ```text
//! VolumePolicy ─► claims ─► a restart, if the file system needs one ─► the StatefulSet's templates
//!                   ▲                                                   (journal, delete, create)
//! webhook ─► a size from the StatefulSet's manifest, recorded in an annotation on it
//! usage ───► a size from autoGrow, recorded in an annotation on the claim
//! ```
//!
//! Each reconcile takes one policy and derives every claim's state again. State is stored only in
//! annotations that are written together with the change that they describe, in the policy's status,
//! and in the journal: a Secret that holds a StatefulSet's manifest while it is re-created.
//!
//! A *claim* is a PersistentVolumeClaim, and a *set* a StatefulSet. A policy *covers* the claims that
//! it selects and has a *rule* for: an entry of `spec.claims`. A claim's *intent* is an annotation
//! that says that it is about to grow, which keeps a snapshot of it from starting.

mod apply;
mod command;
mod controller;
mod descriptor;
mod flags;
mod metrics;
mod observe;
mod observe_usage;
mod observed;
mod plan;
mod reasons;
mod step;
mod usage;
mod usage_metrics;
mod webhook;

use holdkeeper_runtime::{Manager, listen};

pub use crate::command::{Command, VolumesCommand};
pub use crate::descriptor::VolumesArea;
pub use crate::flags::FLAGS;
pub use crate::metrics::METRICS;

/// What the volumes controller adds to `holdkeeper run`.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Volumes")]
pub struct Options {
    /// Serves the webhook that lets a StatefulSet's manifest raise its claims' size, such as on :9443
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<String>,
}

/// Adds the volumes controller, and its webhook if that is asked for.
pub async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
    let has_webhook = options.webhook_listen.is_some();
    manager.control(controller::Volumes::new(manager.reader(), has_webhook));
    if let Some(address) = options.webhook_listen {
        let listener = listen("--webhook-listen", &address).await?;
        manager.serve("the webhook", |service| webhook::serve(listener, service));
    }
    Ok(())
}

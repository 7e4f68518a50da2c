//! The machinery that Holdkeeper's controllers share, built on kube and kube-runtime.
//!
//! ```text
//! API server ─ one watch per kind ─► Cache ──┐
//! other systems ───────────────────► Poller ─┴─► work queue ─► observe ─► plan ─► apply ─► Client
//! ```
//!
//! A controller implements [`Controller`], and a [`Manager`] runs it while this process leads. To
//! follow one change, read `cache/watcher.rs`, `cache/informer.rs`, `controller/watches.rs`,
//! `queue.rs`, `controller/runner.rs`, `controller/reconcile.rs` and `client/write.rs`.

pub mod outbound;
pub mod prometheus;

mod backoff;
mod cache;
mod client;
mod context;
mod controller;
mod descriptor;
mod election;
mod error;
mod events;
mod fair_queue;
mod flags;
mod leader_metrics;
mod leadership;
mod lease_waits;
mod listen;
mod logging;
mod manager;
mod metrics;
mod monitor;
mod output;
mod poll;
mod queue;
mod server;
mod service_account;
mod settings;
mod shared;
mod tasks;

pub use cache::{Cache, Change, Found, Subscription, WatchPosition, readable};
pub use client::{
    Client, ClusterArgs, DiscoveredKind, Exec, ExecEnd, ExecEvent, Query, Reader, Reply, Write,
};
pub use context::{Context, Observer, Service};
pub use controller::{Controller, Trigger, Watches};
pub use descriptor::Descriptor;
pub use election::Lease;
pub use error::{ApiError, Error};
pub use flags::{FlagSource, LOG_LEVEL, SHARED_FLAGS};
pub use leader_metrics::leader_metrics;
pub use listen::listen;
pub use logging::{LogFormat, Logging};
pub use manager::Manager;
pub use metrics::{AnyMetric, Metric, MetricDescription, Samples, describe_shared_metrics};
pub use monitor::Monitor;
pub use output::OutputArgs;
pub use poll::{PollSource, PollTiming, Polled, Poller};
pub use queue::Lane;
pub use server::{ReadRequest, Server};
pub use settings::Settings;

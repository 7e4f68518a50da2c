//! The resources, views and interlocks that Holdkeeper's controllers share. No I/O.
//!
//! - Our resources and the records behind them: [`volumes`], [`fencing`], [`backups`], [`updates`].
//! - Slim views of Kubernetes' own objects, which hold only the fields that we read: [`k8s`].
//! - What one controller must not start while another is at work: [`interlock`].
//! - What a planner takes ([`Flags`]) and returns (a [`Plan`] of [`Step`]s, [`Report`]s and
//!   [`Wait`]s).
//!
//! Imports run one way: [`k8s`] builds on `holdkeeper-core`, our resources on [`k8s`], and
//! [`interlock`] on both. `compat` holds the released items that have a successor.

pub mod backups;
pub mod fencing;
pub mod interlock;
pub mod k8s;
pub mod updates;
pub mod volumes;

mod column;
mod compat;
mod crd;
mod plan;
mod report;
mod resource;
mod status;

pub use column::Column;
pub use compat::{Extent, Notice, Standing, Tone, definition};
pub use holdkeeper_core::{
    AnyFlag, Area, Effect, Event, EventType, Flag, FlagProblem, FlagValue, Flags, Freshness, Index,
    Key, Kind, Labels, Lifecycle, Meta, Mode, Moment, Name, ObjectRef, Operator, Owner, Quantity,
    QuantityError, Reason, Requirement, Scope, Selector, Severity, Shared, Step, Target, Text,
    TimeSpan, Uid, Version, View, Wait, WaitFields, WatchScope, counted, digest, truncate,
    whole_second,
};
pub use plan::Plan;
pub use report::Report;
pub use resource::{Resource, Spec};
pub use status::{CommonStatus, Condition, ConditionStatus, Status};

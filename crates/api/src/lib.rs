//! The vocabulary that Holdkeeper's controllers share. No I/O.
//!
//! - Our resources and the records behind them: [`volumes`], [`fencing`], [`backups`], [`updates`].
//! - Slim views of Kubernetes' own objects, which hold only the fields that we read: [`k8s`].
//! - What one controller must not start while another is at work: [`interlock`].
//! - What a planner takes ([`Flags`]) and returns (a [`Plan`] of [`Step`]s, [`Report`]s and
//!   [`Wait`]s).

pub mod backups;
pub mod fencing;
pub mod interlock;
pub mod k8s;
pub mod updates;
pub mod volumes;

mod area;
mod definition;
mod duration;
mod flags;
mod key;
mod labels;
mod meta;
mod moment;
mod name;
mod plan;
mod quantity;
mod report;
mod resource;
mod selector;
mod text;
mod uid;
mod view;
mod wait;

pub use area::{Area, Mode};
pub use definition::{Column, definition};
pub use duration::TimeSpan;
pub use flags::{AnyFlag, Flag, FlagProblem, FlagValue, Flags};
pub use key::{Key, Kind, ObjectRef, Scope};
pub use labels::Labels;
pub use meta::{Lifecycle, Meta, Owner, Version};
pub use moment::{Moment, whole_second};
pub use name::Name;
pub use plan::{Effect, Notice, Plan, Step, Tone};
pub use quantity::{Quantity, QuantityError};
pub use report::{Condition, ConditionStatus, Report, Standing};
pub use resource::{Resource, Spec, Status};
pub use selector::{Operator, Requirement, Selector};
pub use text::{Shared, Text, digest, truncate};
pub use uid::Uid;
pub use view::{Extent, Freshness, Index, Target, View};
pub use wait::{Reason, Severity, Wait, WaitFields};

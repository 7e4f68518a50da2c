//! The types that Holdkeeper's crates share and that depend on no particular kind. No I/O.
//!
//! - Names of objects and kinds: [`Key`], [`Kind`], [`ObjectRef`], [`Target`].
//! - What the cache holds: a [`View`], with its [`Meta`].
//! - What a planner takes ([`Flags`]) and returns ([`Step`]s, [`Wait`]s and [`Event`]s).
//! - Field types: [`Quantity`], [`Selector`], [`TimeSpan`].
//!
//! `holdkeeper-api` re-exports all of it, except for a few helpers for writing views and schemas.

mod area;
mod duration;
mod event;
mod flags;
mod key;
mod labels;
mod meta;
mod moment;
mod name;
mod quantity;
mod selector;
mod step;
mod text;
mod uid;
mod view;
mod wait;

pub use area::{Area, Mode};
pub use duration::TimeSpan;
pub use event::{Event, EventType};
pub use flags::{AnyFlag, Flag, FlagProblem, FlagValue, Flags};
pub use key::{Key, Kind, ObjectRef, Scope};
pub use labels::Labels;
pub use meta::{Lifecycle, Meta, Owner, Version};
pub use moment::{Moment, deserialize_clamped_time, whole_second};
pub use name::Name;
pub use quantity::{Quantity, QuantityError};
pub use selector::{LABEL_KEY, LABEL_VALUE, Operator, Requirement, Selector, selector_matches};
pub use step::{Effect, Step};
pub use text::{Shared, Text, counted, digest, pooled, truncate};
pub use uid::Uid;
pub use view::{Freshness, Index, Target, View, WatchScope};
pub use wait::{Reason, Severity, Wait, WaitFields};

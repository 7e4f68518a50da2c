//! The Kubernetes Events that a planner asks for.

use crate::{Target, Text, View};

/// An Event's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum EventType {
    /// Nothing is wrong.
    Normal,
    /// A person may have to act.
    Warning,
}

/// A Kubernetes Event to record.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The object that it is about.
    pub about: Target,
    /// Normal or Warning.
    pub tone: EventType,
    /// The Event's `reason`, in `UpperCamelCase`.
    pub reason: Text,
    /// The Event's message.
    pub message: String,
}

impl Event {
    /// A Normal Event about `object`.
    pub fn normal<T: View>(object: &T, reason: &str, message: impl Into<String>) -> Self {
        Self {
            about: object.target(),
            tone: EventType::Normal,
            reason: reason.into(),
            message: message.into(),
        }
    }

    /// A Warning Event about `object`.
    pub fn warning<T: View>(object: &T, reason: &str, message: impl Into<String>) -> Self {
        Self {
            tone: EventType::Warning,
            ..Self::normal(object, reason, message)
        }
    }
}

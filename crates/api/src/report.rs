//! Turns a planner's waits into a resource's status and conditions.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    CommonStatus, Condition, ConditionStatus, Kind, Meta, Resource, Severity, Spec, Status, Text,
    View, Wait, whole_second,
};

const MAX_WAITS: usize = 32;

/// The status that a resource should have. It tells what was observed, never what a step will do.
///
/// The runtime adds the waits of steps that were refused or held back, derives the conditions,
/// writes the result if it differs from what is stored, and records one Event for each new wait.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The resource's kind.
    pub kind: Kind,
    /// The resource as it was observed. The write is conditional on it.
    pub meta: Meta,
    /// Everything that the resource waits for.
    pub waits: Vec<Wait>,
    stored: Status<Value>,
    details: Value,
    ready: (&'static str, String),
    conditions: Vec<(&'static str, ConditionStatus, Text, String)>,
}

impl Report {
    /// Reports `details` as the status of `resource`.
    pub fn new<S: Spec>(resource: &Resource<S>, details: &S::Details) -> Self {
        // Details are plain structs, which always serialize.
        let json = |details| serde_json::to_value(details).unwrap_or_default();
        Self {
            kind: S::KIND,
            meta: resource.meta.clone(),
            waits: Vec::new(),
            stored: Status {
                standing: resource.status.standing.clone(),
                details: json(&resource.status.details),
            },
            details: json(details),
            ready: ("Reconciled", String::new()),
            conditions: Vec::new(),
        }
    }

    /// Reports the stored details unchanged, with `wait` as the reason why `resource` could not be
    /// reconciled.
    pub fn held<S: Spec>(resource: &Resource<S>, wait: Wait) -> Self {
        let subject = S::KIND.object(&resource.meta.key);
        Self::new(resource, &resource.status.details).with_waits([wait.holding_up(subject)])
    }

    /// Reports a wait of an object that is not one of the controller's own resources, such as a Node.
    /// The runtime records an Event on it, and the leader shows the wait in its Lease.
    pub fn foreign<T: View>(object: &T, wait: Wait) -> Self {
        Self {
            kind: T::KIND,
            meta: object.meta().clone(),
            waits: vec![wait.holding_up(object.object_ref())],
            stored: Status::default(),
            details: Value::Null,
            ready: ("", String::new()),
            conditions: Vec::new(),
        }
    }

    /// Adds waits.
    pub fn with_waits(mut self, waits: impl IntoIterator<Item = Wait>) -> Self {
        self.waits.extend(waits);
        self
    }

    /// Sets the reason and message that the Ready condition has if no wait makes it false.
    pub fn when_ready(mut self, reason: &'static str, message: impl Into<String>) -> Self {
        self.ready = (reason, message.into());
        self
    }

    /// Adds a condition that only this kind of resource has.
    pub fn with_condition(
        mut self,
        kind: &'static str,
        status: ConditionStatus,
        reason: &str,
        message: impl Into<String>,
    ) -> Self {
        self.conditions
            .push((kind, status, reason.into(), message.into()));
        self
    }

    /// Adds a status field that the resource's type lacks. Its stored value cannot be read, so
    /// another part of the status must change whenever it does.
    pub fn with_derived_field(mut self, name: &str, value: &Value) -> Self {
        for details in [&mut self.details, &mut self.stored.details] {
            if let Value::Object(fields) = details {
                fields.insert(name.to_owned(), value.clone());
            }
        }
        self
    }

    /// The status that is stored now.
    pub fn stored(&self) -> &Status<Value> {
        &self.stored
    }

    /// Whether the stored status lacks `wait`.
    pub fn is_new(&self, wait: &Wait) -> bool {
        self.stored_wait(wait).is_none()
    }

    /// The status to store. Times are carried over from the stored status, so the two are equal if
    /// nothing has changed.
    pub fn status(&self, now: Timestamp) -> Status<Value> {
        let now = whole_second(now);

        let mut waits = self.waits.clone();
        waits.sort_by_key(|wait| wait.severity);
        for wait in &mut waits {
            wait.set_since(
                self.stored_wait(wait)
                    .and_then(|stored| stored.since)
                    .unwrap_or(now),
            );
        }
        let conditions = self.conditions(waits.first(), now);

        // When the list is cut, keep the waits that need a person.
        let omitted = waits.len().saturating_sub(MAX_WAITS);
        if omitted > 0 {
            waits.sort_by_key(|wait| !wait.needs_person(now));
            waits.truncate(MAX_WAITS);
            waits.sort_by_key(|wait| wait.severity);
        }

        Status {
            standing: CommonStatus {
                observed_generation: Some(self.meta.lifecycle.generation),
                conditions,
                waits,
                omitted_waits: (omitted > 0).then_some(omitted),
            },
            details: self.details.clone(),
        }
    }

    /// The stored wait with the same subject, reason and blocker. Its message may differ.
    fn stored_wait(&self, wait: &Wait) -> Option<&Wait> {
        self.stored.standing.waits.iter().find(|stored| {
            (&stored.subject, &stored.reason, &stored.blocker)
                == (&wait.subject, &wait.reason, &wait.blocker)
        })
    }

    fn conditions(&self, worst: Option<&Wait>, now: Timestamp) -> Vec<Condition> {
        let condition = |kind: &str, status, reason: &str, message: &str| {
            let unchanged = self
                .stored
                .standing
                .condition(kind)
                .filter(|stored| stored.status == status);
            Condition {
                kind: kind.into(),
                status,
                reason: reason.into(),
                message: message.to_owned(),
                observed_generation: self.meta.lifecycle.generation,
                last_transition_time: unchanged.map_or(now, |stored| stored.last_transition_time),
            }
        };
        let abnormal = worst.and_then(|wait| match wait.severity {
            Severity::Blocked => Some(("Stalled", wait)),
            Severity::Progress => Some(("Reconciling", wait)),
            Severity::Warning | Severity::Note => None,
        });
        let mut conditions = match abnormal {
            None => vec![condition(
                "Ready",
                ConditionStatus::True,
                self.ready.0,
                &self.ready.1,
            )],
            Some((kind, wait)) => {
                let message = self.describe(wait);
                vec![
                    condition("Ready", ConditionStatus::False, &wait.reason, &message),
                    condition(kind, ConditionStatus::True, &wait.reason, &message),
                ]
            }
        };
        let own = self.conditions.iter();
        conditions.extend(
            own.map(|(kind, status, reason, message)| condition(kind, *status, reason, message)),
        );
        conditions
    }

    /// A wait's message, with its subject unless that is the resource itself.
    pub fn describe(&self, wait: &Wait) -> String {
        wait.shown_under(&self.kind.object(&self.meta.key))
    }
}

#[cfg(test)]
mod tests;

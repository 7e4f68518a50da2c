//! What the check has found, and the commands that cure it without the controller.

use holdkeeper_api::{Kind, ObjectRef, View};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Findings {
    pub stranded: Vec<Finding>,
    /// What may be as intended, and so does not fail the check.
    pub warnings: Vec<Finding>,
    /// The kinds that only a warning needs, and that the user may not list.
    pub unchecked: Vec<Kind>,
}

pub struct Finding {
    pub object: ObjectRef,
    pub problem: String,
    /// What to do while the controller runs.
    pub cure: String,
    pub fallback: Fallback,
}

/// What to do once the controller is gone.
#[derive(Debug, PartialEq)]
pub enum Fallback {
    /// The cure does not need the controller.
    Same,
    /// Only the controller can cure it safely.
    Reinstall,
    Command {
        advice: String,
        command: String,
    },
}

impl Fallback {
    pub fn command(advice: impl Into<String>, command: String) -> Self {
        let advice = advice.into();
        Self::Command { advice, command }
    }
}

/// A kubectl command that the API server refuses if the object has changed since it was judged.
pub fn patch_command<T: View>(object: &T, mut patch: Value) -> String {
    let key = object.key();
    patch["metadata"]["resourceVersion"] = json!(object.meta().version);
    let patch = patch.to_string().replace('\'', r"'\''");
    let namespace = match key.namespace.as_str() {
        "" => String::new(),
        namespace => format!(" -n {namespace}"),
    };
    format!(
        "kubectl patch {} {}{namespace} --type merge -p '{patch}'",
        T::KIND,
        key.name
    )
}

/// The merge patch that removes one finalizer, and keeps the others.
pub fn without_finalizer(object: &impl View, finalizer: &str) -> Value {
    let all = object.meta().lifecycle.finalizers.iter();
    let others: Vec<_> = all.filter(|name| *name != finalizer).collect();
    json!({"metadata": {"finalizers": others}})
}

//! The result of the check, with the cure of each finding that works at present.

use holdkeeper_api::ObjectRef;
use serde::Serialize;

use super::finding::{Fallback, Finding, Findings};
use crate::inspect::screen::{DIMMED, HEADING, PLAIN, Screen, Show};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    controller: Controller,
    controller_namespace: String,
    stranded: Vec<Entry>,
    warnings: Vec<Entry>,
    unchecked: Vec<String>,
}

/// Whether a replica holds the Lease.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Controller {
    Running,
    Stopped,
    /// The user may not read the Lease.
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    object: ObjectRef,
    problem: String,
    cure: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    needs_reinstall: bool,
}

impl Entry {
    fn new(finding: Finding, controller: Controller) -> Self {
        let fallback = (controller == Controller::Stopped).then_some(finding.fallback);
        let needs_reinstall = fallback == Some(Fallback::Reinstall);
        let (cure, command) = match fallback {
            Some(Fallback::Command { advice, command }) => (advice, Some(command)),
            _ => (finding.cure, None),
        };
        Self {
            object: finding.object,
            problem: finding.problem,
            cure,
            command,
            needs_reinstall,
        }
    }
}

impl Check {
    pub fn new(found: Findings, controller: Controller, namespace: &str) -> Self {
        let entries = |findings: Vec<Finding>| {
            let findings = findings.into_iter();
            findings.map(|it| Entry::new(it, controller)).collect()
        };
        Self {
            controller,
            controller_namespace: namespace.to_owned(),
            stranded: entries(found.stranded),
            warnings: entries(found.warnings),
            unchecked: found.unchecked.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn is_clean(&self) -> bool {
        self.stranded.is_empty()
    }
}

impl Show for Check {
    fn show(&self, screen: &mut Screen) {
        if self.controller == Controller::Stopped {
            let namespace = &self.controller_namespace;
            let text = format!(
                "Holdkeeper is not running in the namespace {namespace}. If it was installed in another, pass --controller-namespace."
            );
            screen.line(0, PLAIN, text);
            screen.blank_line();
        }
        if self.is_clean() {
            screen.line(0, HEADING, "An uninstall would strand nothing.");
        } else {
            screen.line(0, HEADING, "An uninstall would strand");
            show_entries(&self.stranded, screen);
        }
        if self.stranded.iter().any(|entry| entry.needs_reinstall) {
            screen.blank_line();
            screen.line(0, PLAIN, "Run any commands above. Then install Holdkeeper again, in the same namespace and with the same values.");
            screen.line(0, PLAIN, "Remove no other finalizer, and keep that namespace: they hold the records of unfinished work.");
        }
        if !self.warnings.is_empty() || !self.unchecked.is_empty() {
            screen.blank_line();
            screen.line(0, HEADING, "Warnings");
            show_entries(&self.warnings, screen);
        }
        for kind in &self.unchecked {
            let text = format!("{kind} were not checked, since you may not list them");
            screen.line(1, PLAIN, text);
        }
    }
}

fn show_entries(entries: &[Entry], screen: &mut Screen) {
    for entry in entries {
        screen.line(1, PLAIN, format!("{}: {}", entry.object, entry.problem));
        if entry.needs_reinstall {
            screen.line(2, DIMMED, "This cure needs Holdkeeper to run again.");
        }
        screen.line(2, DIMMED, &entry.cure);
        if let Some(command) = &entry.command {
            screen.line(2, PLAIN, command);
        }
    }
}

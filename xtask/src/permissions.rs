//! The chart's `permissions.yaml`, which its templates turn into roles and this module into tables.

use anyhow::ensure;
use serde::Deserialize;
use serde_json::Value;

use crate::markdown::{code, paragraphs, table};
use crate::reference::Reference;

const VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    features: Vec<Feature>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Feature {
    name: String,
    title: String,
    role: Option<String>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    values: Vec<String>,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    group: Option<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    namespace: Option<String>,
    #[serde(default)]
    names: Vec<String>,
    why: String,
}

impl Table {
    /// Catches what Helm would take silently: a mistyped switch is just never on.
    pub fn check(&self, reference: &Reference, values: &Value) -> anyhow::Result<()> {
        for feature in &self.features {
            let name = &feature.name;
            for key in &feature.flags {
                let key = key.split_once('=').map_or(key.as_str(), |(key, _)| key);
                let known = reference
                    .all_flags()
                    .any(|flag| flag.key == key && flag.takes_off);
                ensure!(known, "{name}: no flag {key} can be off");
            }
            for path in &feature.values {
                let value = values.pointer(&format!("/{}", path.replace('.', "/")));
                ensure!(value.is_some(), "{name}: the chart has no value {path}");
            }
            for verb in feature.rules.iter().flat_map(|rule| &rule.verbs) {
                ensure!(VERBS.contains(&verb.as_str()), "{name}: {verb} is no verb");
            }
        }
        Ok(())
    }

    /// The controller's features that can be off.
    pub fn optional_features(&self) -> Vec<&str> {
        let features = self.features.iter();
        features
            .filter(|feature| feature.role.is_none() && !feature.switches().is_empty())
            .map(|feature| feature.name.as_str())
            .collect()
    }

    pub fn render(&self) -> String {
        paragraphs(self.features.iter().flat_map(Feature::section))
    }
}

impl Feature {
    fn switches(&self) -> Vec<String> {
        let flags = self.flags.iter().map(|key| format!("the flag `{key}`"));
        let values = self.values.iter().map(|path| format!("the value `{path}`"));
        flags.chain(values).collect()
    }

    fn section(&self) -> [String; 3] {
        let switches = self.switches().join(" and ");
        let when = match (&self.role, switches.is_empty()) {
            (None, true) => "Always granted.".to_owned(),
            (None, false) => format!(
                "Granted under {switches}, or with `{}` in `rbac.alsoFor`.",
                self.name
            ),
            (Some(role), true) => format!("The role `{role}`."),
            (Some(role), false) => format!("The role `{role}`, under {switches}."),
        };
        let header = ["API group", "Resources", "Verbs", "Where", "Why"];
        let rules = table(header, self.rules.iter().map(Rule::row));
        [format!("### {}", self.title), when, rules]
    }
}

impl Rule {
    fn row(&self) -> [String; 5] {
        let place = match self.namespace.as_deref() {
            None => "cluster".to_owned(),
            Some("own") => "own namespace".to_owned(),
            Some(namespace) => format!("namespace `{namespace}`"),
        };
        let place = match self.names.as_slice() {
            [] => place,
            names => format!("{place}, only {}", code(names)),
        };
        [
            self.group.as_ref().map_or("core".to_owned(), |g| code([g])),
            code(&self.resources),
            self.verbs.join(", "),
            place,
            self.why.clone(),
        ]
    }
}

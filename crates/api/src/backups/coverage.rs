//! What a Velero Backup covers. If a filter cannot be evaluated, a pod counts as covered, and a
//! claim does not.

use serde::Deserialize;

use crate::k8s::Pod;
use crate::{Labels, Selector, Text, View};

/// The filters in a Velero Backup's spec that pick namespaces and labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Coverage {
    included_namespaces: Option<Vec<Text>>,
    excluded_namespaces: Option<Vec<Text>>,
    label_selector: Option<Selector>,
    or_label_selectors: Option<Vec<Selector>>,
}

impl Coverage {
    /// Whether the Backup may include `pod`.
    pub fn includes(&self, pod: &Pod) -> bool {
        let namespace = &pod.key().namespace;
        let included = self.included_namespaces.as_deref().unwrap_or_default();
        (included.is_empty() || included.iter().any(|pattern| may_match(pattern, namespace)))
            && !self
                .excluded_namespaces
                .iter()
                .flatten()
                .any(|name| name == namespace)
            && self.passes_selectors(|selector| pod.is_selected_by(selector))
    }

    /// Whether the Backup includes `namespace`, in every release of Velero that takes its filters.
    pub fn surely_includes_namespace(&self, namespace: &str) -> bool {
        let included = self.included_namespaces.as_deref().unwrap_or_default();
        let mut excluded = self.excluded_namespaces.iter().flatten();
        (included.is_empty() || included.iter().any(|it| surely_matches(it, namespace)))
            && !excluded.any(|pattern| may_match(pattern, namespace))
    }

    /// Whether the Backup includes an object with these labels, in a namespace that it includes.
    pub fn includes_labels(&self, labels: &Labels) -> bool {
        self.passes_selectors(|selector| selector.matches(labels))
    }

    fn passes_selectors(&self, matches: impl Fn(&Selector) -> bool) -> bool {
        let alternatives = self.or_label_selectors.iter().flatten();
        let mut selectors = self.label_selector.iter().chain(alternatives).peekable();
        selectors.peek().is_none() || selectors.any(matches)
    }
}

/// Whether `pattern` is `name`, or matches it with a single `*`.
fn surely_matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
        None => pattern == name,
    }
}

/// Whether `name` may match a glob. Velero's glob syntax differs between its releases, so only the
/// pattern's literal prefix and suffix are compared.
fn may_match(pattern: &str, name: &str) -> bool {
    let is_special = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    match (
        pattern.split_once(is_special),
        pattern.rsplit_once(is_special),
    ) {
        (Some((start, _)), Some((_, end))) => name.starts_with(start) && name.ends_with(end),
        _ => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_covered_unless_a_filter_rules_it_out() {
        let pod =
            json!({"metadata": {"namespace": "shop-eu", "name": "db-0", "labels": {"app": "db"}}});
        let pod: Pod = serde_json::from_value(pod).unwrap();
        let app = |name| json!({"matchLabels": {"app": name}});
        for (spec, covered) in [
            (json!({}), true),
            (
                json!({"includedNamespaces": null, "labelSelector": null}),
                true,
            ),
            (json!({"includedNamespaces": ["*"]}), true),
            (json!({"includedNamespaces": ["web", "shop-eu"]}), true),
            (json!({"includedNamespaces": ["shop"]}), false),
            (json!({"includedNamespaces": ["shop-*"]}), true),
            (json!({"includedNamespaces": ["shop-[ea]u"]}), true),
            (json!({"includedNamespaces": ["*-us"]}), false),
            (json!({"excludedNamespaces": ["shop-eu"]}), false),
            (json!({"labelSelector": app("web")}), false),
            (json!({"orLabelSelectors": [app("web"), app("db")]}), true),
        ] {
            assert_eq!(
                Coverage::deserialize(&spec).unwrap().includes(&pod),
                covered,
                "{spec}"
            );
        }
    }
}

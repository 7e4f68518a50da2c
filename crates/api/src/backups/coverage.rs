//! Which pods a Velero Backup covers. If a filter cannot be evaluated, the pod counts as covered.

use serde::Deserialize;

use crate::k8s::Pod;
use crate::{Selector, Text, View};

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
        let mut selectors = self
            .label_selector
            .iter()
            .chain(self.or_label_selectors.iter().flatten())
            .peekable();
        (included.is_empty() || included.iter().any(|pattern| may_match(pattern, namespace)))
            && !self
                .excluded_namespaces
                .iter()
                .flatten()
                .any(|name| name == namespace)
            && (selectors.peek().is_none()
                || selectors.any(|selector| pod.is_selected_by(selector)))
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

//! Which objects to list or watch.

use holdkeeper_api::Text;

/// Which objects of a kind to list.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all namespaces.
    pub(crate) namespace: Text,
    pub(crate) labels: Option<String>,
    pub(crate) fields: Option<String>,
}

impl Query {
    /// Every object in the cluster.
    pub fn all() -> Self {
        Self::default()
    }

    /// Every object in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    /// Only objects with this label and value.
    pub fn labelled(self, key: &str, value: &str) -> Self {
        Self {
            labels: Some(and(self.labels, key, value)),
            ..self
        }
    }

    /// Only objects whose field, such as `spec.nodeName`, has this value.
    pub fn with_field(self, field: &str, value: &str) -> Self {
        Self {
            fields: Some(and(self.fields, field, value)),
            ..self
        }
    }
}

fn and(terms: Option<String>, key: &str, value: &str) -> String {
    let value = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    terms.map_or_else(
        || format!("{key}={value}"),
        |terms| format!("{terms},{key}={value}"),
    )
}

//! The settings in the ConfigMap `holdkeeper`.

use std::collections::BTreeMap;

use crate::{Labels, ObjectRef, Reason, Text, Wait};

mod value;

pub use value::FlagValue;

/// One key of the ConfigMap. A controller declares each of its flags as a constant.
pub struct Flag<T> {
    key: &'static str,
    default: &'static str,
    help: &'static str,
    parse: fn(&str) -> Result<T, String>,
}

impl<T: FlagValue> Flag<T> {
    /// A flag that takes any value of its type. `default` is written as a user would.
    pub const fn new(key: &'static str, default: &'static str, help: &'static str) -> Self {
        Self::parsed_by(key, default, help, T::parse)
    }
}

impl<T> Flag<T> {
    /// A flag with its own parser. `parse` gets trimmed text, and its error says what was expected.
    pub const fn parsed_by(
        key: &'static str,
        default: &'static str,
        help: &'static str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Self {
        Self {
            key,
            default,
            help,
            parse,
        }
    }
}

/// A flag of any type, for validation and documentation.
pub trait AnyFlag: Sync {
    /// The key in the ConfigMap.
    fn key(&self) -> &'static str;
    /// The value in force while the key is absent.
    fn default(&self) -> &'static str;
    /// What the flag means.
    fn help(&self) -> &'static str;
    /// Validates `text` as a value of this flag. The error says what is wrong.
    fn check(&self, text: &str) -> Result<(), String>;
}

impl<T> AnyFlag for Flag<T> {
    fn key(&self) -> &'static str {
        self.key
    }

    fn default(&self) -> &'static str {
        self.default
    }

    fn help(&self) -> &'static str {
        self.help
    }

    fn check(&self, text: &str) -> Result<(), String> {
        (self.parse)(text).map(drop)
    }
}

/// An entry of the ConfigMap that was not applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlagProblem {
    /// No flag has this key.
    #[error("{key} is not a flag, and is ignored")]
    Unknown {
        /// The key.
        key: Text,
    },
    /// The value is not one that the flag takes.
    #[error("{key}: {cause}; {}", match kept {
        Some(value) => format!("keeping {value:?}"),
        None => "what it governs waits for a good value".to_owned(),
    })]
    Refused {
        /// The key.
        key: Text,
        /// What is wrong with the value.
        cause: String,
        /// The last good value, which stays in force.
        kept: Option<Text>,
    },
}

/// The flags in force. The default value has every flag at its default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    namespace: Text,
    /// Text that parses, unless the flag has never had a good value.
    values: BTreeMap<Text, Text>,
}

impl Flags {
    /// The flags as first read from the ConfigMap in `namespace`, with no last good values.
    pub fn read(
        namespace: &str,
        known: &[&dyn AnyFlag],
        data: &Labels,
    ) -> (Self, Vec<FlagProblem>) {
        Self::merge(namespace.into(), None, known, data)
    }

    /// The flags after the ConfigMap changed to `data`. A bad value keeps the one in force.
    pub fn update(&self, known: &[&dyn AnyFlag], data: &Labels) -> (Self, Vec<FlagProblem>) {
        Self::merge(self.namespace.clone(), Some(self), known, data)
    }

    /// A flag's value, or a `FlagRefused` wait if it has never had a valid one.
    pub fn get<T>(&self, flag: &Flag<T>) -> Result<T, Wait> {
        (flag.parse)(self.text(flag)).map_err(|cause| {
            let config_map = ObjectRef {
                kind: "ConfigMap".into(),
                namespace: self.namespace.clone(),
                name: "holdkeeper".into(),
            };
            Reason::FLAG_REFUSED.wait(config_map, format!("{}: {cause}", flag.key))
        })
    }

    /// A flag's value as it was written.
    pub fn text(&self, flag: &dyn AnyFlag) -> &str {
        self.values
            .get(flag.key())
            .map_or(flag.default(), Text::as_str)
    }

    /// The keys that are set, with their values as written.
    pub fn set(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(key, text)| (key.as_str(), text.as_str()))
    }

    fn merge(
        namespace: Text,
        last: Option<&Self>,
        known: &[&dyn AnyFlag],
        data: &Labels,
    ) -> (Self, Vec<FlagProblem>) {
        let mut values = BTreeMap::new();
        let mut problems = Vec::new();
        for (key, text) in data.iter() {
            let Some(&flag) = known.iter().find(|flag| flag.key() == key) else {
                problems.push(FlagProblem::Unknown { key: key.into() });
                continue;
            };
            let mut text = text.trim();
            if let Err(cause) = flag.check(text) {
                let kept = last
                    .map(|last| last.text(flag))
                    .filter(|kept| flag.check(kept).is_ok());
                text = kept.unwrap_or(text);
                problems.push(FlagProblem::Refused {
                    key: key.into(),
                    cause,
                    kept: kept.map(Text::from),
                });
            }
            values.insert(key.into(), text.into());
        }
        (Self { namespace, values }, problems)
    }
}

/// Sets flags without checking them, for a planner's tests.
impl<const N: usize> From<[(&str, &str); N]> for Flags {
    fn from(values: [(&str, &str); N]) -> Self {
        Self {
            namespace: Text::default(),
            values: values
                .into_iter()
                .map(|(key, text)| (key.into(), text.into()))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests;

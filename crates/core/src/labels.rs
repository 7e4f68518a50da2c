//! A compact map for labels, annotations and parameters.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text::pooled;
use crate::{Shared, Text};

/// A sorted map of strings. Each distinct map, and each distinct pair, is stored once in the process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Option<Shared<Box<[Pair]>>>);

type Pair = Shared<(Text, Text)>;

impl Labels {
    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Whether `key` is present, whatever its value.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether there are no pairs.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The pairs, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs()
            .iter()
            .map(|pair| (pair.0.as_str(), pair.1.as_str()))
    }

    /// Drops every pair whose key `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        let kept = self.pairs().iter().filter(|pair| keep(&pair.0));
        if kept.clone().count() < self.pairs().len() {
            *self = Self::of_sorted(kept.cloned().collect());
        }
    }

    fn of_sorted(pairs: Box<[Pair]>) -> Self {
        Self((!pairs.is_empty()).then(|| pairs.into()))
    }

    fn pairs(&self) -> &[Pair] {
        self.0.as_ref().map_or(&[][..], |pairs| &pairs[..])
    }
}

impl From<BTreeMap<Text, Text>> for Labels {
    fn from(map: BTreeMap<Text, Text>) -> Self {
        let pair = |(key, value)| Pair::from((pooled(key), value));
        Self::of_sorted(map.into_iter().map(pair).collect())
    }
}

impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        pairs.collect::<BTreeMap<_, _>>().into()
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<Text, Text>>::deserialize(deserializer)?;
        Ok(map.unwrap_or_default().into())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

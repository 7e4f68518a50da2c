//! The values of a selector's term.
//!
//! Kubernetes puts no limit on them in a StatefulSet or a PodDisruptionBudget, and neither did the
//! first release. A list past our limit is held as one sorted text, with a newline after each value.
//! It then takes no more memory than its JSON, and a match is a binary search.

use std::cmp::Ordering;

use serde::{Deserialize, Deserializer, Serializer};

use crate::Text;

/// The most values in all terms together.
pub const MAX_VALUES: usize = 1000;
/// Ends each value in a packed list. A label's value cannot contain it.
const END: char = '\n';

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Text>, D::Error> {
    let mut values = Vec::<Text>::deserialize(deserializer)?;
    if values.len() <= MAX_VALUES {
        return Ok(values);
    }
    values.retain(|value| !value.contains(END));
    values.sort_unstable();
    let mut lines = String::new();
    for value in values {
        lines.push_str(&value);
        lines.push(END);
    }
    Ok(vec![lines.into()])
}

pub fn serialize<S: Serializer>(values: &[Text], serializer: S) -> Result<S::Ok, S::Error> {
    match packed(values) {
        Some(lines) => serializer.collect_seq(lines.split_terminator(END)),
        None => serializer.collect_seq(values),
    }
}

pub fn count(values: &[Text]) -> usize {
    packed(values).map_or(values.len(), |lines| lines.matches(END).count())
}

pub fn contains(values: &[Text], wanted: &str) -> bool {
    let Some(mut lines) = packed(values) else {
        return values.iter().any(|value| value == wanted);
    };
    while !lines.is_empty() {
        let (half, _) = lines.split_at(lines.floor_char_boundary(lines.len() / 2));
        let (before, rest) = lines.split_at(half.rfind(END).map_or(0, |end| end + 1));
        let (value, after) = rest.split_once(END).unwrap_or((rest, ""));
        lines = match wanted.cmp(value) {
            Ordering::Less => before,
            Ordering::Equal => return true,
            Ordering::Greater => after,
        };
    }
    false
}

fn packed(values: &[Text]) -> Option<&str> {
    match values {
        [lines] if lines.ends_with(END) => Some(lines),
        _ => None,
    }
}

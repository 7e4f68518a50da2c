//! Decodes a Velero template within limits.
//!
//! No schema can limit a free-form field, and JSON as Rust values takes up to ninety times its size.
//! A template past the limits must not fail its schedule's decoding either: that would stop
//! whatever lists the schedules.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// Together these keep a template to about the 256 KiB that an object's annotations may take.
const MAX_VALUES: usize = 5000;
/// An object takes as much memory as twenty other values.
const MAX_OBJECTS: usize = 200;
/// The only key left in a template that exceeded the limits. Its value is the message.
pub const EXCESS: &str = "holdkeeper.dev/excess";

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    let counts = Counts::default();
    let Value::Object(template) = (&counts).deserialize(from)? else {
        return Err(D::Error::custom("velero.template must be an object"));
    };
    if counts.are_within_limits() {
        return Ok(template);
    }
    let excess = format!("has more than {MAX_VALUES} values, or more than {MAX_OBJECTS} objects");
    Ok(Map::from_iter([(EXCESS.to_owned(), excess.into())]))
}

/// How many values and objects have been decoded so far.
#[derive(Default)]
struct Counts {
    values: Cell<usize>,
    objects: Cell<usize>,
}

impl Counts {
    fn are_within_limits(&self) -> bool {
        self.values.get() <= MAX_VALUES && self.objects.get() <= MAX_OBJECTS
    }
}

impl<'de> DeserializeSeed<'de> for &Counts {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        self.values.update(|count| count + 1);
        if self.are_within_limits() {
            from.deserialize_any(self)
        } else {
            IgnoredAny::deserialize(from).map(|_| Value::Null)
        }
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for &Counts {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            if self.are_within_limits() {
                items.push(item);
            }
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.objects.update(|count| count + 1);
        let mut fields = Map::new();
        while let Some(name) = access.next_key()? {
            let value = access.next_value_seed(self)?;
            if self.are_within_limits() {
                fields.insert(name, value);
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_is_kept_exactly_or_not_at_all() {
        let objects = |count| json!({"a": vec![json!({"b": 0}); count]});
        let values = |count| json!({"a": vec!["b"; count]});
        for (template, is_kept) in [
            (json!({"a": [true, -1, u64::MAX, 0.5, "b", null, {}]}), true),
            (objects(MAX_OBJECTS - 1), true),
            (objects(MAX_OBJECTS), false),
            (values(MAX_VALUES - 2), true),
            (values(MAX_VALUES - 1), false),
        ] {
            let decoded = deserialize(&template).unwrap();
            assert_eq!(decoded.contains_key(EXCESS), !is_kept);
            assert_eq!(Value::from(decoded) == template, is_kept);
        }
    }
}

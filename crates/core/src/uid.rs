//! UIDs.

use std::fmt;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

/// Tells an object from an earlier or later one of the same name.
#[derive(
    Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Uid(#[schemars(with = "Text")] Repr);

/// A UUID, as the API server assigns, is stored without an allocation. A reference to an object may
/// hold any other text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Text", into = "String")]
enum Repr {
    /// The two halves. The second holds the UUID's variant bits and so is never zero, which lets
    /// the enum do without a discriminant.
    Uuid(u64, NonZeroU64),
    Other(Box<Text>),
}

/// The number of digits in each group of a UUID.
const GROUPS: [usize; 5] = [8, 4, 4, 4, 12];

impl Repr {
    fn of(text: &str) -> Self {
        parse_uuid(text).unwrap_or_else(|| Self::Other(Box::new(text.into())))
    }
}

/// Parses only the lower-case, hyphenated form. Any other would print differently, and the API
/// server compares UIDs as text.
fn parse_uuid(text: &str) -> Option<Repr> {
    if !text.split('-').map(str::len).eq(GROUPS) {
        return None;
    }
    let mut digits = text.chars().filter(|c| *c != '-');
    let mut half = || {
        digits.by_ref().take(16).try_fold(0_u64, |number, c| {
            let digit = c.to_digit(16).filter(|_| !c.is_ascii_uppercase())?;
            Some(number << 4 | u64::from(digit))
        })
    };
    Some(Repr::Uuid(half()?, NonZeroU64::new(half()?)?))
}

impl Default for Repr {
    fn default() -> Self {
        Self::of("")
    }
}

impl From<Text> for Repr {
    fn from(text: Text) -> Self {
        Self::of(&text)
    }
}

impl From<Repr> for String {
    fn from(repr: Repr) -> Self {
        match repr {
            Repr::Other(text) => (*text).into(),
            Repr::Uuid(high, low) => {
                let mut text = format!("{high:016x}{low:016x}");
                for at in [8, 13, 18, 23] {
                    text.insert(at, '-');
                }
                text
            }
        }
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(Repr::of(text))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(self.0.clone()))
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Uid").field(&self.to_string()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_uuid_is_kept_as_numbers() {
        let uid = Uid::from("0f8fad5b-d9cb-469f-a165-70867728950e");
        assert!(matches!(uid.0, Repr::Uuid(0x0f8f_ad5b_d9cb_469f, _)));
    }

    proptest! {
        #[test]
        fn any_text_comes_back_as_it_was(
            text in "[0-9a-f]{7}[0aF+é-](-[0-9a-f]{4}){3}-[0-9a-f]{11,13}|[01]{8}(-0000){3}-0{12}|.{0,40}",
        ) {
            let uid: Uid = serde_json::from_value(text.as_str().into()).unwrap();
            prop_assert_eq!(&uid, &Uid::from(text.as_str()));
            prop_assert_eq!(&uid.to_string(), &text);
            prop_assert_eq!(serde_json::to_value(&uid).unwrap(), text);
        }
    }
}

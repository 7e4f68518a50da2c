//! Parsers for flag values. They accept common spellings, in any letter case.

use std::num::NonZeroUsize;

use crate::{Text, TimeSpan};

/// A type that a flag can have.
pub trait FlagValue: Sized {
    /// Reads trimmed text, or says what is wrong with it.
    fn parse(text: &str) -> Result<Self, String>;
}

impl FlagValue for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{text:?} is neither true nor false")),
        }
    }
}

impl FlagValue for u32 {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .map_err(|_| format!("{text:?} is not a whole number from 0 to {}", Self::MAX))
    }
}

/// A limit. Zero is refused, since people write it for "none".
impl FlagValue for NonZeroUsize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .map_err(|_| format!("{text:?} is not a whole number above 0"))
    }
}

impl FlagValue for TimeSpan {
    fn parse(text: &str) -> Result<Self, String> {
        Self::try_from(text.to_owned()).map_err(|error| error.to_string())
    }
}

/// Empty text, `unset`, `none` and `off` leave the flag unset.
impl<T: FlagValue> FlagValue for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "" | "unset" | "none" | "off" => Ok(None),
            _ => T::parse(text).map(Some),
        }
    }
}

/// Names in lower case, separated by commas or white space.
impl FlagValue for Vec<Text> {
    fn parse(text: &str) -> Result<Self, String> {
        let names = text.split(|c: char| c == ',' || c.is_whitespace());
        Ok(names
            .filter(|name| !name.is_empty())
            .map(|name| name.to_lowercase().into())
            .collect())
    }
}

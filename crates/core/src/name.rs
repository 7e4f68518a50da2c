//! Names that many objects repeat.

use std::fmt;
use std::ops::Deref;

use serde::Deserialize;

use crate::{Shared, Text};

/// An interned name of a node, a class or a driver: the process keeps one copy of each.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Name(Shared<Text>);

impl Name {
    /// Converts to a [`Text`].
    pub fn text(&self) -> Text {
        Text::clone(&self.0)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text> for Name {
    fn from(text: Text) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Text::from(text).into()
    }
}

impl From<Name> for Text {
    fn from(name: Name) -> Self {
        name.text()
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        **self == **other
    }
}

impl PartialEq<Text> for Name {
    fn eq(&self, other: &Text) -> bool {
        **self == **other
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

//! Interned strings and values, which keep the cache's memory low.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use internment::ArcIntern;
use serde::{Deserialize, Deserializer};

/// An immutable string that needs no allocation when short and none when cloned.
pub type Text = smol_str::SmolStr;

/// An interned value: the process keeps one copy, however many objects hold it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shared<T: Eq + Hash + Send + Sync + 'static>(ArcIntern<T>);

impl<T: Eq + Hash + Send + Sync + Clone> Shared<T> {
    /// Changes a copy of the value. Other holders keep the old one.
    pub fn edit(&mut self, change: impl FnOnce(&mut T)) {
        let mut value = T::clone(self);
        change(&mut value);
        *self = value.into();
    }
}

impl<T: Eq + Hash + Send + Sync> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(ArcIntern::new(value))
    }
}

impl<T: Eq + Hash + Send + Sync + Default> Default for Shared<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T: Eq + Hash + Send + Sync> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Eq + Hash + Send + Sync + Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

/// Interns `text`: equal texts that are passed to this function share one allocation. Short texts
/// are stored inline, and are returned as they are.
pub fn pooled(text: Text) -> Text {
    static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
    if !text.is_heap_allocated() {
        return text;
    }
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    pool.intern(text)
}

#[derive(Default)]
struct Pool(HashSet<Arc<str>>);

impl Pool {
    fn intern(&mut self, text: Text) -> Text {
        if let Some(known) = self.0.get(text.as_str()) {
            return known.clone().into();
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|known| Arc::strong_count(known) > 1);
            // Reserve spare capacity, so that the scan above runs rarely.
            self.0.reserve(self.0.len() / 8);
        }
        let new = Arc::<str>::from(text);
        self.0.insert(new.clone());
        new.into()
    }
}

/// Cuts `text` to at most `limit` bytes, marking the cut with an ellipsis.
pub fn truncate(mut text: String, limit: usize) -> String {
    const MARK: char = '…';
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(MARK.len_utf8())));
        text.push(MARK);
    }
    text
}

/// `number` with the words that agree with it, such as `1 claim is` or `2 claims are`.
pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// The first `digits` hexadecimal digits of the SHA-256 of `text`, for deriving names.
pub fn digest(text: &str, digits: usize) -> String {
    let mut hex = String::new();
    for byte in ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref() {
        let _ = write!(hex, "{byte:02x}");
    }
    hex.truncate(digits);
    hex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_keeps_characters_whole() {
        assert_eq!(truncate("short".into(), 5), "short");
        assert_eq!(truncate("ééééé".into(), 8), "éé…");
    }

    #[test]
    fn the_pool_shares_texts_in_use_and_drops_unused_ones() {
        let long = |n: u32| Text::from(format!("{n:040}"));
        let mut pool = Pool::default();
        let held = pool.intern(long(0));
        for n in 1..1000 {
            assert_eq!(pool.intern(long(n)), long(n));
        }
        assert!(pool.0.len() < 10);
        assert_eq!(pool.intern(long(0)).as_ptr(), held.as_ptr());
    }

    #[test]
    fn digest_is_sha_256() {
        assert_eq!(digest("abc", 9), "ba7816bf8");
    }
}

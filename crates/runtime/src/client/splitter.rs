//! Takes a list apart as it arrives, so that one of any length is never held whole.

use holdkeeper_api::Kind;
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::reader::PageMeta;
use crate::Error;
use crate::error::{decode, undecodable};

/// An item that has not all arrived is parsed in vain, so small frames are gathered first.
const BATCH_BYTES: usize = 64 * 1024;

/// Where the items of a list go.
pub(crate) trait Items: Sync {
    /// Takes the item at the start of `json` if it is whole and readable, and returns its length.
    fn take_readable(&self, json: &[u8]) -> Option<usize>;
    /// Takes a whole item, readable or not.
    fn take(&self, json: &[u8]) -> Result<(), Error>;
}

pub(super) struct Splitter<'a> {
    kind: &'a Kind,
    items: &'a dyn Items,
    pending: Vec<u8>,
    /// The length of `pending` at which it is next parsed.
    batch: usize,
    place: Place,
    metadata: Option<PageMeta>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Start,
    Fields,
    Items,
    End,
}

impl<'a> Splitter<'a> {
    pub fn new(kind: &'a Kind, items: &'a dyn Items) -> Self {
        Self {
            kind,
            items,
            pending: Vec::new(),
            batch: BATCH_BYTES,
            place: Place::Start,
            metadata: None,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= self.batch {
            self.parse()?;
        }
        Ok(())
    }

    /// Fails unless the list was whole: what it lacks would pass for absent.
    pub fn finish(mut self) -> Result<PageMeta, Error> {
        self.parse()?;
        let whole = self.place == Place::End;
        let metadata = self.metadata.take().filter(|_| whole);
        metadata.ok_or_else(|| self.malformed())
    }

    fn parse(&mut self) -> Result<(), Error> {
        let mut pending = std::mem::take(&mut self.pending);
        let mut rest = pending.as_slice();
        while let Some(after) = self.advance(rest.trim_ascii_start())? {
            rest = after;
        }
        pending.drain(..pending.len() - rest.len());
        self.batch = BATCH_BYTES.max(2 * pending.len());
        self.pending = pending;
        Ok(())
    }

    /// Reads one mark, field or item, and returns what follows. `None` if it has not all arrived.
    fn advance<'b>(&mut self, json: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        let Some((mark, rest)) = json.split_first() else {
            return Ok(None);
        };
        self.place = match (self.place, mark) {
            (Place::Start, b'{') | (Place::Items, b']') => Place::Fields,
            (Place::Fields | Place::Items, b',') => self.place,
            (Place::Fields, b'}') => Place::End,
            (Place::Fields, _) => return self.field(json),
            (Place::Items, _) => return self.item(json),
            (Place::Start | Place::End, _) => return Err(self.malformed()),
        };
        Ok(Some(rest))
    }

    fn field<'b>(&mut self, json: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        let Some((name, rest)) = self.value::<String>(json)? else {
            return Ok(None);
        };
        let rest = match rest.trim_ascii_start() {
            [] => return Ok(None),
            [b':', rest @ ..] => rest.trim_ascii_start(),
            _ => return Err(self.malformed()),
        };
        if let ("items", [b'[', rest @ ..]) = (name.as_str(), rest) {
            self.place = Place::Items;
            return Ok(Some(rest));
        }
        // A number at the very end may have more digits to come.
        let value = self.value::<&RawValue>(rest)?;
        let Some((value, rest)) = value.filter(|(_, rest)| !rest.is_empty()) else {
            return Ok(None);
        };
        match (name.as_str(), value.get()) {
            ("metadata", json) => self.metadata = Some(decode(self.kind, json.as_bytes())?),
            ("items", json) if json != "null" => return Err(self.malformed()),
            _ => {}
        }
        Ok(Some(rest))
    }

    fn item<'b>(&self, json: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        if let Some(length) = self.items.take_readable(json) {
            return Ok(json.get(length..));
        }
        let Some((item, rest)) = self.value::<&RawValue>(json)? else {
            return Ok(None);
        };
        self.items.take(item.get().as_bytes())?;
        Ok(Some(rest))
    }

    fn value<'b, T: Deserialize<'b>>(
        &self,
        json: &'b [u8],
    ) -> Result<Option<(T, &'b [u8])>, Error> {
        let mut values = Deserializer::from_slice(json).into_iter();
        match values.next() {
            Some(Ok(value)) => Ok(json.get(values.byte_offset()..).map(|rest| (value, rest))),
            Some(Err(error)) if !is_cut_short(&error, json) => Err(undecodable(self.kind, &error)),
            _ => Ok(None),
        }
    }

    fn malformed(&self) -> Error {
        let cause = serde_json::Error::custom("the list is cut short or malformed");
        undecodable(self.kind, &cause)
    }
}

/// A skipped number that ends after its sign, point or `e` is reported as invalid, and not as cut.
fn is_cut_short(error: &serde_json::Error, json: &[u8]) -> bool {
    error.is_eof() || matches!(json.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'))
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::CONFIG_MAP;
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;

    /// An item is readable if its field `n` is a number.
    #[derive(Default)]
    struct Taken(Mutex<Vec<(bool, Value)>>);

    impl Items for Taken {
        fn take_readable(&self, json: &[u8]) -> Option<usize> {
            let mut values = Deserializer::from_slice(json).into_iter::<Value>();
            let item = values.next()?.ok().filter(|item| item["n"].is_number())?;
            self.0.lock().push((true, item));
            Some(values.byte_offset())
        }

        fn take(&self, json: &[u8]) -> Result<(), Error> {
            self.0.lock().push((false, decode(&CONFIG_MAP, json)?));
            Ok(())
        }
    }

    /// Parses after each part, however short.
    fn split(parts: &[&[u8]]) -> Result<(String, Vec<(bool, Value)>), Error> {
        let taken = Taken::default();
        let mut splitter = Splitter::new(&CONFIG_MAP, &taken);
        for part in parts {
            splitter.feed(part)?;
            splitter.parse()?;
        }
        let version = splitter.finish()?.version.to_string();
        Ok((version, taken.0.into_inner()))
    }

    fn items() -> Vec<(bool, Value)> {
        vec![
            (
                true,
                json!({"n": -1.5e-30, "text": "]}\"\\,{\u{1}é😀", "items": [{}]}),
            ),
            (false, json!({"n": "odd", "more": [true, null, -7]})),
            (true, json!({"n": 20})),
        ]
    }

    /// As the server writes its own kinds, and as it writes a CRD's with white space added.
    fn lists() -> [String; 2] {
        let items: Value = items().into_iter().map(|(_, item)| item).collect();
        let metadata = json!({"resourceVersion": "7"});
        [
            format!(r#"{{"kind":"List","count":123,"metadata":{metadata},"items":{items}}}"#),
            format!("{:#}\n", json!({"items": items, "metadata": metadata})),
        ]
    }

    #[test]
    fn a_list_gives_the_same_items_wherever_it_is_divided() {
        let expected = ("7".to_owned(), items());
        for list in lists().map(String::into_bytes) {
            for at in 0..list.len() {
                assert_eq!(
                    split(&[&list[..at], &list[at..]]).unwrap(),
                    expected,
                    "{at}"
                );
            }
            assert_eq!(split(&Vec::from_iter(list.chunks(1))).unwrap(), expected);
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_refused() {
        for list in lists() {
            let list = list.trim_end().as_bytes();
            for at in 0..list.len() {
                assert!(split(&[&list[..at]]).is_err(), "{at}");
            }
        }
    }

    #[test]
    fn only_a_list_is_taken_for_one() {
        let with = |items| format!(r#"{{"metadata":{{"resourceVersion":"7"}},"items":{items}}}"#);
        for empty in ["null", "[]"].map(with) {
            assert_eq!(split(&[empty.as_bytes()]).unwrap().1, []);
        }
        let odd = ["{}", "[{]", "[]}{"].map(with);
        for text in odd
            .iter()
            .map(String::as_str)
            .chain(["<html>", r#"{"items":[]}"#])
        {
            assert!(split(&[text.as_bytes()]).is_err(), "{text}");
        }
    }

    #[test]
    fn a_long_list_is_not_held() {
        let taken = Taken::default();
        let mut splitter = Splitter::new(&CONFIG_MAP, &taken);
        let item = format!(r#"{{"n":1,"text":"{:1000}"}},"#, "");
        splitter.feed(br#"{"items":["#).unwrap();
        for _ in 0..1000 {
            splitter.feed(item.as_bytes()).unwrap();
            assert!(splitter.pending.len() < BATCH_BYTES);
        }
    }
}

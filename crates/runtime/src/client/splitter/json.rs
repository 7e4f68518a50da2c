//! A list in JSON.

use holdkeeper_api::Kind;
use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::{Format, Items, PageMeta, malformed};
use crate::Error;
use crate::error::{decode, undecodable};

pub(super) struct Json<'a> {
    kind: &'a Kind,
    items: &'a dyn Items,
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

impl Format for Json<'_> {
    fn advance<'b>(&mut self, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        let json = bytes.trim_ascii_start();
        let Some((mark, rest)) = json.split_first() else {
            return Ok(None);
        };
        self.place = match (self.place, mark) {
            (Place::Start, b'{') | (Place::Items, b']') => Place::Fields,
            (Place::Fields | Place::Items, b',') => self.place,
            (Place::Fields, b'}') => Place::End,
            (Place::Fields, _) => return self.field(json),
            (Place::Items, _) => return self.item(json),
            (Place::Start | Place::End, _) => return Err(malformed(self.kind)),
        };
        Ok(Some(rest))
    }

    fn finish(&mut self) -> Option<PageMeta> {
        self.metadata.take().filter(|_| self.place == Place::End)
    }
}

impl<'a> Json<'a> {
    pub fn new(kind: &'a Kind, items: &'a dyn Items) -> Self {
        Self {
            kind,
            items,
            place: Place::Start,
            metadata: None,
        }
    }

    fn field<'b>(&mut self, json: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        let Some((name, rest)) = self.value::<String>(json)? else {
            return Ok(None);
        };
        let rest = match rest.trim_ascii_start() {
            [] => return Ok(None),
            [b':', rest @ ..] => rest.trim_ascii_start(),
            _ => return Err(malformed(self.kind)),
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
            ("items", json) if json != "null" => return Err(malformed(self.kind)),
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
}

/// A skipped number that ends after its sign, point or `e` is reported as invalid, and not as cut.
fn is_cut_short(error: &serde_json::Error, json: &[u8]) -> bool {
    error.is_eof() || matches!(json.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'))
}

//! A list in JSON.

use holdkeeper_api::Kind;
use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::{Cursor, List, malformed};
use crate::Error;
use crate::error::{decode, undecodable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Json {
    Start,
    Fields,
    Items,
    End,
}

impl Cursor for Json {
    fn advance<'b>(
        &mut self,
        list: &mut List<'_>,
        bytes: &'b [u8],
    ) -> Result<Option<&'b [u8]>, Error> {
        let json = bytes.trim_ascii_start();
        let Some((mark, rest)) = json.split_first() else {
            return Ok(None);
        };
        *self = match (*self, mark) {
            (Self::Start, b'{') | (Self::Items, b']') => Self::Fields,
            (Self::Fields | Self::Items, b',') => *self,
            (Self::Fields, b'}') => Self::End,
            (Self::Fields, _) => return self.field(list, json),
            (Self::Items, _) => return item(list, json),
            (Self::Start | Self::End, _) => return Err(malformed(list.kind)),
        };
        Ok(Some(rest))
    }

    fn is_at_end(&self) -> bool {
        *self == Self::End
    }
}

impl Json {
    fn field<'b>(
        &mut self,
        list: &mut List<'_>,
        json: &'b [u8],
    ) -> Result<Option<&'b [u8]>, Error> {
        let Some((name, rest)) = value::<String>(list.kind, json)? else {
            return Ok(None);
        };
        let rest = match rest.trim_ascii_start() {
            [] => return Ok(None),
            [b':', rest @ ..] => rest.trim_ascii_start(),
            _ => return Err(malformed(list.kind)),
        };
        if let ("items", [b'[', rest @ ..]) = (name.as_str(), rest) {
            *self = Self::Items;
            return Ok(Some(rest));
        }
        // A number at the very end may have more digits to come.
        let value = value::<&RawValue>(list.kind, rest)?;
        let Some((value, rest)) = value.filter(|(_, rest)| !rest.is_empty()) else {
            return Ok(None);
        };
        match (name.as_str(), value.get()) {
            ("metadata", json) => list.metadata = Some(decode(list.kind, json.as_bytes())?),
            ("items", json) if json != "null" => return Err(malformed(list.kind)),
            _ => {}
        }
        Ok(Some(rest))
    }
}

fn item<'b>(list: &List<'_>, json: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
    if let Some(length) = list.items.take_readable(json) {
        return Ok(json.get(length..));
    }
    let Some((item, rest)) = value::<&RawValue>(list.kind, json)? else {
        return Ok(None);
    };
    list.items.take(item.get().as_bytes())?;
    Ok(Some(rest))
}

fn value<'b, T: Deserialize<'b>>(
    kind: &Kind,
    json: &'b [u8],
) -> Result<Option<(T, &'b [u8])>, Error> {
    let mut values = Deserializer::from_slice(json).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(json.get(values.byte_offset()..).map(|rest| (value, rest))),
        Some(Err(error)) if !is_cut_short(&error, json) => Err(undecodable(kind, &error)),
        _ => Ok(None),
    }
}

/// A skipped number that ends after its sign, point or `e` is reported as invalid, and not as cut.
fn is_cut_short(error: &serde_json::Error, json: &[u8]) -> bool {
    error.is_eof() || matches!(json.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'))
}

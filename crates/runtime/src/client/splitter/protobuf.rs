//! A list in Kubernetes' protobuf: four magic bytes, then an envelope whose field 2 is the list.
//!
//! Every field of the envelope and of the list is a key, a length and that many bytes.

use holdkeeper_api::{Kind, Text, Version};
use prost::{Message, decode_length_delimiter};

use super::{Format, Items, PageMeta, malformed};
use crate::Error;

const MAGIC: &[u8] = b"k8s\0";
/// The keys of fields 1 and 2, when a length follows.
const FIRST: usize = 0x0a;
const SECOND: usize = 0x12;

pub(super) struct Protobuf<'a> {
    kind: &'a Kind,
    items: &'a dyn Items,
    place: Place,
    metadata: Option<PageMeta>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Start,
    Envelope,
    /// With this many bytes to go.
    List(usize),
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = 2)]
    version: String,
    #[prost(string, tag = 3)]
    next: String,
}

impl Format for Protobuf<'_> {
    fn advance<'b>(&mut self, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        match self.place {
            Place::Start => self.magic(bytes),
            Place::Envelope => Ok(self.envelope(bytes)),
            Place::List(0) => Ok(None),
            Place::List(left) => self.list(bytes, left),
        }
    }

    fn finish(&mut self) -> Option<PageMeta> {
        self.metadata
            .take()
            .filter(|_| self.place == Place::List(0))
    }
}

impl<'a> Protobuf<'a> {
    pub fn new(kind: &'a Kind, items: &'a dyn Items) -> Self {
        Self {
            kind,
            items,
            place: Place::Start,
            metadata: None,
        }
    }

    fn magic<'b>(&mut self, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        match bytes.split_at_checked(MAGIC.len()) {
            Some((MAGIC, rest)) => {
                self.place = Place::Envelope;
                Ok(Some(rest))
            }
            Some(_) => Err(malformed(self.kind)),
            None => Ok(None),
        }
    }

    fn envelope<'b>(&mut self, bytes: &'b [u8]) -> Option<&'b [u8]> {
        let (key, length, rest) = header(bytes)?;
        if key != SECOND {
            return rest.get(length..);
        }
        self.place = Place::List(length);
        Some(rest)
    }

    fn list<'b>(&mut self, bytes: &'b [u8], left: usize) -> Result<Option<&'b [u8]>, Error> {
        let Some((key, length, rest)) = header(bytes) else {
            return Ok(None);
        };
        let size = length.saturating_add(bytes.len() - rest.len());
        let left = left.checked_sub(size).ok_or_else(|| malformed(self.kind))?;
        let Some((value, rest)) = rest.split_at_checked(length) else {
            return Ok(None);
        };
        let readable = match key {
            FIRST => {
                self.metadata = metadata(value);
                self.metadata.is_some()
            }
            SECOND => self.items.take_protobuf(value),
            _ => false,
        };
        if !readable {
            return Err(malformed(self.kind));
        }
        self.place = Place::List(left);
        Ok(Some(rest))
    }
}

/// A field's key and length, and what follows them.
fn header(mut bytes: &[u8]) -> Option<(usize, usize, &[u8])> {
    let key = decode_length_delimiter(&mut bytes).ok()?;
    let length = decode_length_delimiter(&mut bytes).ok()?;
    Some((key, length, bytes))
}

fn metadata(message: &[u8]) -> Option<PageMeta> {
    let ListMeta { version, next } = ListMeta::decode(message).ok()?;
    let version = Version::try_from(Text::from(version)).ok()?;
    Some(PageMeta { version, next })
}

//! A list in Kubernetes' protobuf: four magic bytes, then an envelope whose field 2 is the list.
//!
//! Every field of the envelope and of the list is a key, a length and that many bytes.

use holdkeeper_api::{Text, Version};
use prost::{Message, decode_length_delimiter};

use super::{Cursor, List, PageMeta, malformed};
use crate::Error;

const MAGIC: &[u8] = b"k8s\0";
/// The keys of fields 1 and 2, when a length follows.
const FIRST: usize = 0x0a;
const SECOND: usize = 0x12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protobuf {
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

impl Cursor for Protobuf {
    fn advance<'b>(
        &mut self,
        list: &mut List<'_>,
        bytes: &'b [u8],
    ) -> Result<Option<&'b [u8]>, Error> {
        match *self {
            Self::Start => self.magic(list, bytes),
            Self::Envelope => Ok(self.envelope(bytes)),
            Self::List(0) => Ok(None),
            Self::List(left) => self.field(list, bytes, left),
        }
    }

    fn is_at_end(&self) -> bool {
        *self == Self::List(0)
    }
}

impl Protobuf {
    fn magic<'b>(&mut self, list: &List<'_>, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Error> {
        match bytes.split_at_checked(MAGIC.len()) {
            Some((MAGIC, rest)) => {
                *self = Self::Envelope;
                Ok(Some(rest))
            }
            Some(_) => Err(malformed(list.kind)),
            None => Ok(None),
        }
    }

    fn envelope<'b>(&mut self, bytes: &'b [u8]) -> Option<&'b [u8]> {
        let (key, length, rest) = header(bytes)?;
        if key != SECOND {
            return rest.get(length..);
        }
        *self = Self::List(length);
        Some(rest)
    }

    fn field<'b>(
        &mut self,
        list: &mut List<'_>,
        bytes: &'b [u8],
        left: usize,
    ) -> Result<Option<&'b [u8]>, Error> {
        let Some((key, length, rest)) = header(bytes) else {
            return Ok(None);
        };
        let size = length.saturating_add(bytes.len() - rest.len());
        let left = left.checked_sub(size).ok_or_else(|| malformed(list.kind))?;
        let Some((value, rest)) = rest.split_at_checked(length) else {
            return Ok(None);
        };
        let readable = match key {
            FIRST => {
                list.metadata = metadata(value);
                list.metadata.is_some()
            }
            SECOND => list.items.take_protobuf(value),
            _ => false,
        };
        if !readable {
            return Err(malformed(list.kind));
        }
        *self = Self::List(left);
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

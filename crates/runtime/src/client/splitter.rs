//! Takes a list apart as it arrives, so that one of any length is never held whole.

mod json;
mod protobuf;

use holdkeeper_api::Kind;

use self::json::Json;
use self::protobuf::Protobuf;
use super::Encoding;
use super::reader::PageMeta;
use crate::Error;

/// An item that has not all arrived is parsed in vain, so small frames are gathered first.
const BATCH_BYTES: usize = 64 * 1024;

/// Where the items of a list go.
pub(crate) trait Items: Sync {
    /// Takes the item at the start of `json` if it is whole and readable, and returns its length.
    fn take_readable(&self, json: &[u8]) -> Option<usize>;
    /// Takes a whole item, readable or not.
    fn take(&self, json: &[u8]) -> Result<(), Error>;
    /// Takes a whole item, and says whether it was readable.
    fn take_protobuf(&self, message: &[u8]) -> bool;
}

/// A place in a list of one encoding.
trait Cursor: Send {
    /// Reads one piece, and returns what follows. `None` if it has not all arrived.
    fn advance<'b>(
        &mut self,
        list: &mut List<'_>,
        bytes: &'b [u8],
    ) -> Result<Option<&'b [u8]>, Error>;
    fn is_at_end(&self) -> bool;
}

/// Receives what a cursor reads.
struct List<'a> {
    kind: &'a Kind,
    items: &'a dyn Items,
    metadata: Option<PageMeta>,
}

pub(super) struct Splitter<'a> {
    list: List<'a>,
    cursor: Box<dyn Cursor>,
    pending: Vec<u8>,
    /// The length of `pending` at which it is next parsed.
    batch: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(encoding: Encoding, kind: &'a Kind, items: &'a dyn Items) -> Self {
        Self {
            list: List {
                kind,
                items,
                metadata: None,
            },
            cursor: match encoding {
                Encoding::Json => Box::new(Json::Start),
                Encoding::Protobuf => Box::new(Protobuf::Start),
            },
            pending: Vec::new(),
            batch: BATCH_BYTES,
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
        let metadata = self.list.metadata.filter(|_| self.cursor.is_at_end());
        metadata.ok_or_else(|| malformed(self.list.kind))
    }

    fn parse(&mut self) -> Result<(), Error> {
        let mut rest = self.pending.as_slice();
        while let Some(after) = self.cursor.advance(&mut self.list, rest)? {
            rest = after;
        }
        self.pending.drain(..self.pending.len() - rest.len());
        self.batch = BATCH_BYTES.max(2 * self.pending.len());
        Ok(())
    }
}

fn malformed(kind: &Kind) -> Error {
    Error::Decode {
        kind: kind.name,
        cause: "the list is cut short, or part of it is unreadable".to_owned(),
    }
}

#[cfg(test)]
mod tests;

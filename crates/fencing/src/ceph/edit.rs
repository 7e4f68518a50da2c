//! Changes to the blocklist, as Ceph's commands. No I/O.

use std::net::SocketAddr;
use std::time::Duration;

use holdkeeper_api::fencing::Entry;

/// How long our entries last. ceph-csi treats an entry with three years or less left as its own.
pub const LIFETIME: Duration = Duration::from_hours(5 * 365 * 24);
/// How long a temporary range lasts if a crash leaves it behind. No known tool blocks for seven
/// years, so the expiry identifies the range as ours.
pub const RANGE_LIFETIME: Duration = Duration::from_hours(7 * 365 * 24);

/// One change to the blocklist. It succeeds without effect if what it adds exists, or what it
/// removes does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlocklistEdit {
    Add(Entry, Duration),
    Remove(Entry),
    /// Adds a range of just the entry's address, which stays blocked while the entry is replaced.
    AddRange(Entry),
    RemoveRange(Entry),
}

impl BlocklistEdit {
    pub fn entry(self) -> Entry {
        let (Self::Add(entry, _)
        | Self::Remove(entry)
        | Self::AddRange(entry)
        | Self::RemoveRange(entry)) = self;
        entry
    }

    /// The words after `ceph osd blocklist`.
    pub(super) fn command(self) -> String {
        let seconds = |lifetime: Duration| lifetime.as_secs().max(1);
        match self {
            Self::Add(entry, lifetime) => format!("add {} {}", notation(entry), seconds(lifetime)),
            Self::Remove(entry) => format!("rm {}", notation(entry)),
            Self::AddRange(entry) => {
                format!("range add {} {}", entry.cidr(), seconds(RANGE_LIFETIME))
            }
            Self::RemoveRange(entry) => format!("range rm {}", entry.cidr()),
        }
    }
}

/// An entry in Ceph's notation, in which nonce 0 stands for the whole address.
pub(super) fn notation(entry: Entry) -> String {
    let socket = SocketAddr::new(entry.address, 0);
    format!("{socket}/{}", entry.nonce.unwrap_or(0))
}

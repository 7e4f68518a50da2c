//! One entry of a blocklist.

use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Every client at an address, or one of them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Entry {
    /// The host.
    #[schemars(with = "String")]
    pub address: IpAddr,
    /// Picks a single Ceph client. If omitted, the whole address is meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub nonce: Option<u32>,
}

impl Entry {
    /// Every client at `address`.
    pub fn whole(address: IpAddr) -> Self {
        Self {
            address,
            nonce: None,
        }
    }

    /// The address with its prefix length, as a NetworkFence takes it.
    pub fn cidr(&self) -> String {
        let length = if self.address.is_ipv4() { 32 } else { 128 };
        format!("{}/{length}", self.address)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nonce {
            Some(nonce) => write!(f, "client {nonce} at {}", self.address),
            None => self.address.fmt(f),
        }
    }
}

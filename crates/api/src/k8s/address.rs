//! Parses a Node's IP addresses. Only single hosts are accepted.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::truncate;

/// The Node annotation that lists its storage addresses.
pub const STORAGE_ADDRESSES: &str = "holdkeeper.dev/storage-addresses";
/// The most addresses that one source may give for a node.
pub const MAX_ADDRESSES: usize = 16;

/// Why some text does not name storage addresses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// It is not an IP address.
    #[error("{0:?} is not an IP address")]
    Malformed(String),
    /// It stands for more than one host.
    #[error("{0:?} is not a single host: only /32 and /128 are accepted")]
    Wide(String),
    /// The list is too long.
    #[error("more than {MAX_ADDRESSES} addresses are listed")]
    TooMany,
}

/// Reads one host, with or without its `/32` or `/128`.
pub fn parse_host(text: &str) -> Result<IpAddr, AddressError> {
    let text = text.trim();
    let quoted = || truncate(text.to_owned(), 64);
    let (host, prefix) = text
        .split_once('/')
        .map_or((text, None), |(host, prefix)| (host, Some(prefix)));
    let bare = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
    let address: IpAddr = bare
        .unwrap_or(host)
        .parse()
        .map_err(|_| AddressError::Malformed(quoted()))?;
    let full = if address.is_ipv4() { "32" } else { "128" };
    let address = address.to_canonical();
    let many = address.is_unspecified()
        || address.is_multicast()
        || matches!(address, IpAddr::V4(v4) if v4.is_broadcast());
    if many || prefix.is_some_and(|prefix| prefix != full) {
        return Err(AddressError::Wide(quoted()));
    }
    Ok(address)
}

/// Reads hosts that are separated by commas, semicolons or white space. Fails if any is invalid.
pub fn parse_hosts(text: &str) -> Result<BTreeSet<IpAddr>, AddressError> {
    let words = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    let mut hosts = BTreeSet::new();
    for word in words.filter(|word| !word.is_empty()) {
        hosts.insert(parse_host(word)?);
        if hosts.len() > MAX_ADDRESSES {
            return Err(AddressError::TooMany);
        }
    }
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_accept_common_spellings_and_separators() {
        let typed = " 10.0.0.7/32,\n FD00:0::7/128; [fd00::7] ::ffff:10.0.0.7 ,";
        assert_eq!(parse_hosts(typed), parse_hosts("10.0.0.7 fd00::7"));
        assert_eq!(parse_hosts(typed).unwrap().len(), 2);
    }

    #[test]
    fn anything_but_single_hosts_is_refused() {
        for wide in [
            "10.0.0.0/24",
            "fd00::7/32",
            "10.0.0.7/128",
            "10.0.0.7/",
            "0.0.0.0",
            "::",
            "224.0.0.1",
            "255.255.255.255",
        ] {
            let error = AddressError::Wide(wide.into());
            assert_eq!(parse_hosts(&format!("10.0.0.1,{wide}")), Err(error));
        }
        for malformed in ["node-a", "10.0.0", "010.0.0.1", "10.0.0.7:0", "--help"] {
            let error = AddressError::Malformed(malformed.into());
            assert_eq!(parse_hosts(malformed), Err(error));
        }
        let many: Vec<_> = (0..=MAX_ADDRESSES).map(|n| format!("10.0.0.{n}")).collect();
        assert_eq!(parse_hosts(&many.join(",")), Err(AddressError::TooMany));
    }
}

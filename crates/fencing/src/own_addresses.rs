//! The addresses of this process's own network interfaces.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};

/// Empty on a system without Linux's `/proc`.
pub fn of_interfaces() -> BTreeSet<IpAddr> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (v4, v6) = (read("/proc/net/fib_trie"), read("/proc/net/if_inet6"));
    local_routes(&v4).chain(interfaces(&v6)).collect()
}

/// The local addresses in `fib_trie`. Each leaf is an address, followed by the routes to it.
fn local_routes(trie: &str) -> impl Iterator<Item = IpAddr> {
    let mut leaf = None;
    trie.lines().map(str::trim).filter_map(move |line| {
        if let Some(address) = line.strip_prefix("|-- ") {
            leaf = address.parse().ok();
        }
        leaf.filter(|_| line == "/32 host LOCAL")
    })
}

fn interfaces(table: &str) -> impl Iterator<Item = IpAddr> {
    table.lines().filter_map(|line| {
        let bits = u128::from_str_radix(line.split(' ').next()?, 16).ok()?;
        Some(Ipv6Addr::from_bits(bits).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addresses_of_interfaces_are_read() {
        let trie = "Main:\n +-- 10.0.0.0/24 2 0 2\n  |-- 10.0.0.0\n   /24 link UNICAST\n  \
                    |-- 10.0.0.7\n   /32 host LOCAL\n  |-- 10.0.0.255\n   /32 link BROADCAST\n";
        let table = "fd000000000000000000000000000007 02 40 00 80     eth0\n";
        let found = local_routes(trie).chain(interfaces(table));
        let found: Vec<_> = found.map(|address| address.to_string()).collect();
        assert_eq!(found, ["10.0.0.7", "fd00::7"]);
    }
}

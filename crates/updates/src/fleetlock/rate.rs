//! A limit on each address's calls, in bounded memory.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_mins(1);
/// Several times the largest cluster.
const MAX_ADDRESSES: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RateDecision {
    Serve,
    /// Over the limit.
    Refuse,
    /// Over twice the limit. An answer would let one address hold every connection.
    Disconnect,
}

pub struct CallLimiter {
    limit: u32,
    started: Instant,
    calls: HashMap<IpAddr, u32>,
}

impl CallLimiter {
    pub fn new(limit: u32) -> Self {
        Self {
            limit,
            started: Instant::now(),
            calls: HashMap::new(),
        }
    }

    /// Counts a call.
    pub fn admit(&mut self, source: IpAddr, now: Instant) -> RateDecision {
        if now.duration_since(self.started) >= WINDOW {
            self.started = now;
            self.calls = HashMap::new();
        }
        if self.calls.len() >= MAX_ADDRESSES && !self.calls.contains_key(&source) {
            return RateDecision::Disconnect;
        }
        let calls = self.calls.entry(source).or_default();
        *calls = calls.saturating_add(1);
        match *calls {
            calls if calls <= self.limit => RateDecision::Serve,
            calls if calls - self.limit <= self.limit => RateDecision::Refuse,
            _ => RateDecision::Disconnect,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RateDecision::{Disconnect, Refuse, Serve};
    use super::*;

    #[test]
    fn each_address_has_its_own_allowance_each_minute() {
        let mut rate = CallLimiter::new(2);
        let (now, a, b) = (Instant::now(), [127, 0, 0, 1].into(), [127, 0, 0, 2].into());
        assert_eq!(
            [a, a, a, a, a, b].map(|source| rate.admit(source, now)),
            [Serve, Serve, Refuse, Refuse, Disconnect, Serve]
        );
        assert_eq!(rate.admit(a, now + WINDOW), Serve);
    }

    #[test]
    fn a_full_table_admits_only_the_addresses_in_it() {
        let (mut rate, now) = (CallLimiter::new(2), Instant::now());
        let address = |number: usize| IpAddr::from(u32::try_from(number).unwrap().to_be_bytes());
        for number in 0..MAX_ADDRESSES {
            assert_eq!(rate.admit(address(number), now), Serve);
        }
        assert_eq!(rate.admit(address(MAX_ADDRESSES), now), Disconnect);
        assert_eq!(rate.admit(address(0), now), Serve);
    }
}

//! One measurement of a file system. A figure that is missing or absurd is unknown, never zero.

use holdkeeper_api::{Quantity, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What a source says of one claim.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Measured(Clock, Figures),
    /// The source answered with something that cannot be used. Earlier samples no longer count.
    Invalid(Text),
    /// The source has nothing on the claim, or did not answer. Earlier samples count while young.
    Missing(Text),
}

/// When a measurement was taken.
#[derive(Clone, Debug, PartialEq)]
pub enum Clock {
    /// By a node's clock, which may be far off, so only its advance counts.
    Node(Text, Timestamp),
    /// The time of Prometheus' scrape.
    Scrape(Timestamp),
}

/// The figures of a file system. The names are those of the kubelet's summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
    /// Zero if the file system reports none.
    pub inodes: u64,
    pub inodes_used: u64,
}

/// Figures that have passed the checks, and when they were taken by our own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub at: Timestamp,
    pub figures: Figures,
}

/// Why there is no sample. The text stays the same while the cause does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Unknown(Text),
    /// The figures are those of something larger than the claim, such as the node's disk.
    NotPerClaim,
}

impl Figures {
    /// Takes capacity, used and available bytes, and then all and used inodes. Fails with the
    /// position of the first figure about bytes that is missing.
    pub fn new(figures: [Option<u64>; 5]) -> Result<Self, usize> {
        let bytes = |position: usize| figures[position].ok_or(position);
        let inodes = figures[3].zip(figures[4]).filter(|(all, used)| used <= all);
        let (inodes, inodes_used) = inodes.unwrap_or_default();
        Ok(Self {
            capacity_bytes: bytes(0)?,
            used_bytes: bytes(1)?,
            available_bytes: bytes(2)?,
            inodes,
            inodes_used,
        })
    }

    /// Whether they can be those of a claim with this capacity.
    pub fn check(&self, claim: Quantity) -> Result<(), Problem> {
        let and_a_quarter = |bytes: u64| bytes.saturating_add(bytes / 4);
        if self.capacity_bytes > and_a_quarter(bytes_of(claim)) {
            Err(Problem::NotPerClaim)
        } else if self.usable() == 0 || self.usable() > and_a_quarter(self.capacity_bytes) {
            let cause = "its used and available bytes do not fit its capacity";
            Err(Problem::Unknown(Text::new_static(cause)))
        } else {
            Ok(())
        }
    }

    /// What a writer can use in all. It leaves out the blocks that are reserved for root.
    pub fn usable(&self) -> u64 {
        self.used_bytes.saturating_add(self.available_bytes)
    }

    pub fn bytes_ratio(&self) -> f64 {
        float(self.used_bytes) / float(self.usable())
    }

    pub fn inodes_ratio(&self) -> Option<f64> {
        (self.inodes > 0).then(|| float(self.inodes_used) / float(self.inodes))
    }
}

pub fn bytes_of(size: Quantity) -> u64 {
    size.bytes().try_into().unwrap_or_default()
}

pub fn size_of_bytes(bytes: u64) -> Quantity {
    i64::try_from(bytes).unwrap_or(i64::MAX).into()
}

#[expect(clippy::cast_precision_loss, reason = "exact up to 8 PiB")]
pub fn float(count: u64) -> f64 {
    count as f64
}

/// `None` for NaN, an infinity or a negative number.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it is checked, and saturates"
)]
pub fn count(value: f64) -> Option<u64> {
    (value.is_finite() && value >= 0.0).then_some(value.ceil() as u64)
}

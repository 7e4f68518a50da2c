//! The size that a claim grows to.

use holdkeeper_api::Quantity;
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::AutoGrow;

use super::forecast::Trend;
use super::sample::{Figures, bytes_of, count, float, size_of_bytes};

pub const GIB: u64 = 1 << 30;

/// The size to grow from. A provisioner may have given more than was asked for.
pub fn present_size(claim: &Claim, figures: Option<&Figures>) -> Quantity {
    let reported = figures.map(|figures| size_of_bytes(figures.capacity_bytes));
    (claim.requested.max(claim.capacity)).max(reported.unwrap_or_default())
}

/// One step more than `from`, or up to double if one step would leave a rule broken. In whole Gi,
/// and at most `maxSize`.
pub fn next_size(from: Quantity, rule: &AutoGrow, figures: &Figures, trend: Trend) -> Quantity {
    let to_stay_below = |ratio: f64, percent: u8| ratio * 100.0 / f64::from(percent);
    let inodes = figures.inodes_ratio().filter(|_| rule.inodes_percent > 0);
    let scales = [
        Some(to_stay_below(figures.bytes_ratio(), rule.used_percent)),
        inodes.map(|ratio| to_stay_below(ratio, rule.inodes_percent)),
        (rule.full_within).map(|span| trend.scale_to_last(figures, span.0.as_secs_f64())),
    ];
    let scale = scales.into_iter().flatten().fold(1.0, f64::max);
    let bytes = bytes_of(from);
    // One byte more, since a claim that is just at a threshold grows.
    let needed = count(float(bytes) * scale).map_or(u64::MAX, |needed| needed.saturating_add(1));
    let wanted = needed
        .min(bytes.saturating_mul(2))
        .max(bytes_of(from + rule.step.of(from)));
    size_of_bytes(wanted.div_ceil(GIB).saturating_mul(GIB)).min(rule.max_size)
}

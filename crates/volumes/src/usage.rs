//! Growth by usage: how full each claim is, and whether it should grow.
//!
//! ```text
//! kubelet, prometheus ─► sampler ─► tracker ─► history ─► verdict ─► observe ─► plan/auto_grow
//!                                      └─ queues a policy when the verdict on a claim changes
//! ```
//!
//! A reconcile tells the tracker which claims have `autoGrow`, and gets the verdict on each. Samples
//! live only in memory, and cause no write. What a growth must remember is in the claim's
//! annotation: see `record`. `sample`, `history`, `forecast`, `sizing` and `verdict` do no I/O.

pub mod forecast;
pub mod history;
pub mod record;
pub mod sample;
pub mod sampler;
pub mod settings;
pub mod sizing;
pub mod tracker;
pub mod verdict;

mod kubelet;
mod prometheus;

#[cfg(test)]
mod tests;

//! The planner on an injected clock.

mod holds;
mod input;
mod naming;
mod retention;
mod runs;
mod selection;
mod slots;
mod velero;
mod world;

use jiff::Timestamp;
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Runs the same cases every time.
fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

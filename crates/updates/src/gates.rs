//! The gates on Prometheus and on resources. Those on pods need no measurement: see `plan/gates.rs`.
//!
//! ```text
//! Probe ─ Prober ─► Measurement ─ GateMonitor ─► Reading ─ Readings::judge ─► Verdict
//!         one request            polls, and keeps the history      pure
//! ```

mod alerts;
mod measurement;
mod monitor;
mod prober;
mod reading;
mod resource;

pub use self::measurement::Probe;
#[cfg(test)]
pub use self::measurement::{Measurement, Outcome};
pub use self::monitor::GateMonitor;
pub use self::prober::Prober;
pub use self::reading::{Reading, Readings, Verdict};

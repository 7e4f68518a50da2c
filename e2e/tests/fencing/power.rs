//! Fencing by power, and medik8s.

mod checks;
mod crash;
mod fence;
mod medik8s;
mod support;
mod sushy;

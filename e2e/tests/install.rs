//! The chart, the kustomize base, their rights, and the monitoring.

pub mod access;
mod agent;
mod chart;
mod deployed;
mod getting_started;
mod image;
mod lifecycle;
mod monitoring;
pub mod support;

//! Scenarios of VolumeRestore and `holdkeeper restore`.

mod access;
mod clones;
mod commands;
mod crash;
mod deletion;
mod in_place;
mod interlocks;
mod keeping;
mod meddling;
mod placement;
mod stale;
pub mod support;
mod waits;

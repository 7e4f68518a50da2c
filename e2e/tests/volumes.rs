//! VolumePolicy, on a real control plane.

mod claims;
mod deletion;
mod failures;
mod growth;
mod recreation;
mod restarts;
mod scale;
mod selection;
mod support;
mod tools;
mod webhook;

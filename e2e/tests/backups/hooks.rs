//! Hooks, with real processes behind a stand-in kubelet.

mod crash;
mod failures;
mod holds;
mod recipes;
mod support;

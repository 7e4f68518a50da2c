//! NodeUpdateGroup and its three protocols, on a real control plane.

mod agent;
mod budget;
mod deckhouse;
mod drain;
mod fleetlock;
mod handshake;
mod input;
mod liveness;
mod maintain;
mod node_lease;
mod support;

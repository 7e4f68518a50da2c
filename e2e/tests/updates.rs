//! NodeUpdateGroup and its three protocols, on a real control plane.

mod agent;
mod budget;
mod deckhouse;
mod drain;
mod fleetlock;
mod gates;
mod handshake;
mod input;
mod liveness;
mod maintain;
mod marks;
mod node_lease;
mod rollouts;
mod support;

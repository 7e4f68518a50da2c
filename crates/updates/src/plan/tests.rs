//! The planner against a model of a cluster, on an injected clock.

mod budget;
mod deckhouse;
mod drain;
mod interlocks;
mod lifecycle;
mod liveness;
mod preflight;
mod replicas;
mod scale;
mod simulation;
mod unread;
mod world;

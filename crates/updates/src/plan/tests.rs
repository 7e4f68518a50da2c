//! The planner against a model of a cluster, on an injected clock.

mod budget;
mod canary;
mod deckhouse;
mod drain;
mod gates;
mod halting;
mod interlocks;
mod lifecycle;
mod liveness;
mod marks;
mod preflight;
mod replicas;
mod scale;
mod simulation;
mod stateful_sets;
mod unread;
mod world;
mod zones;

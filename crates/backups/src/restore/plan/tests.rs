//! The planner against a model of Kubernetes' storage controllers.

mod cases;
mod cluster;
mod simulation;
mod world;

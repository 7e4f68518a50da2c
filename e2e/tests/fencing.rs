//! Fencing, from outside.

mod bad_input;
mod ceph;
mod commands;
mod csi_addons;
mod gate;
mod power;
mod request;
mod support;
mod taint;
mod timer;

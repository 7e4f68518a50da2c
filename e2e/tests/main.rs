//! Every scenario. They are one program, so that they share their control planes.

mod backups;
mod commands;
mod fencing;
mod harness;
mod install;
mod interlocks;
mod restores;
mod runtime;
mod updates;
mod upgrade;
mod volumes;

//! Upgrades in the middle of a job. Each scenario restores what the release had stored by then, from
//! `compat/release/records/`, and requires the binary under test to finish the job.

mod backups;
mod fencing;
mod lease;
mod records;
mod updates;
mod volumes;

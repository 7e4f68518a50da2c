//! The durations of a fence by power. All follow from `fencing.power-timeout`.

use std::time::Duration;

use holdkeeper_api::{Flags, TimeSpan};

use crate::flags;

const LONGEST_REQUEST: Duration = Duration::from_secs(10);
/// How long a fence leaves a BMC alone after a refused login, since more could lock the account.
pub const AFTER_DENIAL: TimeSpan = TimeSpan::from_secs(60);
/// A machine that is fenced twice within this time stays off.
pub const REBOOT_LOOP: TimeSpan = TimeSpan::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Timing {
    /// When a change of power that is not confirmed is reported as failed.
    pub timeout: TimeSpan,
    /// The deadline of one request to a BMC.
    pub request: Duration,
}

impl Timing {
    pub fn of(flags: &Flags) -> Self {
        let timeout = flags::duration(flags, &flags::POWER_TIMEOUT);
        let request = LONGEST_REQUEST.min(timeout.0 / 4);
        Self { timeout, request }
    }

    /// How long after its record a reset may still arrive, even from a deposed leader. It allows for
    /// clocks that differ by one request's deadline, and for times that are stored in whole seconds.
    pub fn in_flight(self) -> TimeSpan {
        TimeSpan(2 * self.request + Duration::from_secs(1))
    }
}

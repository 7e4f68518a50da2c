//! A model of one BMC, which carries a reset out some time after accepting it.

use crate::power::redfish::{BmcError, Reading, ResetType, Supply};
use crate::power::uuid::SystemUuid;
use crate::reasons;

pub const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";
pub const OTHER_UUID: &str = "10112233-4455-6677-8899-aabbccddeeff";

#[derive(Clone)]
pub struct Bmc {
    pub uuid: &'static str,
    pub supply: Supply,
    pub is_reachable: bool,
    /// Every reset that it has received.
    pub resets: Vec<ResetType>,
    pending: Option<ResetType>,
    /// How often the leader has stepped down.
    pub step_downs: usize,
}

impl Default for Bmc {
    fn default() -> Self {
        Self {
            uuid: UUID,
            supply: Supply::On,
            is_reachable: true,
            resets: Vec::new(),
            pending: None,
            step_downs: 0,
        }
    }
}

impl Bmc {
    pub fn read(&self) -> Result<Reading, BmcError> {
        let reading = Reading {
            uuid: SystemUuid::parse(self.uuid),
            supply: self.supply,
        };
        let down = || BmcError::new(reasons::POWER_UNREACHABLE, "no answer");
        self.is_reachable.then_some(reading).ok_or_else(down)
    }

    pub fn receive(&mut self, reset: ResetType) {
        self.resets.push(reset);
        self.pending = Some(reset);
    }

    pub fn obey(&mut self) {
        match self.pending.take() {
            Some(ResetType::ForceOff) => self.supply = Supply::Off,
            Some(ResetType::On) => self.supply = Supply::On,
            None => {}
        }
    }
}

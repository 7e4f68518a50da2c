//! One check of a BMC, for the controller and for `holdkeeper fence check`.

use std::sync::Arc;

use holdkeeper_api::fencing::{Fence, NodePowerDetails};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Report, View, Wait};
use holdkeeper_runtime::Reader;
use jiff::Timestamp;

use crate::power::machine::{Machine, current_record};
use crate::power::redfish::{BmcError, Endpoint, Reading, Redfish, Supply};
use crate::power::timing::Timing;
use crate::{flags, reasons};

pub struct Checked {
    pub machine: Machine,
    pub node: Arc<Node>,
    pub in_service: bool,
    pub reading: Result<Reading, BmcError>,
}

/// Whether the machine must be running: the node is Ready, and no fence has cut its power.
pub fn is_in_service(node: &Node, fences: &[Arc<Fence>]) -> bool {
    let has_cut_power = |fence: &Arc<Fence>| fence.fences_node() && fence.power().is_some();
    node.is_ready() && !fences.iter().any(has_cut_power)
}

/// Reads the system, which must have a Reset action.
pub async fn read_system(
    redfish: &Redfish,
    endpoint: &Endpoint,
    live: &Reader,
    flags: &Flags,
) -> Result<Reading, BmcError> {
    let interval = flags::duration(flags, &flags::POWER_CHECK_INTERVAL).0;
    let mut system = redfish
        .open(endpoint, live, Timing::of(flags).request, interval)
        .await?;
    let reading = system.read().await?;
    system.reset_target().map(|_| reading)
}

/// Fails unless a fence could rely on the BMC.
pub fn judge(
    machine: &Machine,
    reading: &Result<Reading, BmcError>,
    in_service: bool,
) -> Result<(), Wait> {
    let subject = machine.power.object_ref();
    let uuid = machine.uuid.clone()?;
    let supply = reading.clone().and_then(|reading| reading.of(uuid));
    match (supply, machine.contradiction()) {
        (Ok(Supply::On), _) if in_service => Ok(()),
        (Ok(supply), _) if in_service => {
            let message =
                format!("the BMC reports the power state {supply:?} while the node is Ready");
            Err(reasons::NOT_ON.wait(subject, message))
        }
        // Only On beside a Ready node refutes it.
        (_, Some(contradiction)) => Err(contradiction.clone()),
        (Ok(_), None) => Ok(()),
        (Err(error), None) => Err(error.wait(subject)),
    }
}

impl Checked {
    pub fn report(&self, flags: &Flags, now: Timestamp) -> Report {
        let power = &self.machine.power;
        let verdict = judge(&self.machine, &self.reading, self.in_service);
        let mut record = current_record(power);
        match (&verdict, &self.reading) {
            (
                Ok(()),
                Ok(Reading {
                    uuid: Some(uuid), ..
                }),
            ) if self.in_service => {
                record = NodePowerDetails::default();
                record.system_uuid = uuid.to_string().into();
                record.node_uid = Some(self.node.meta.uid.clone());
                record.node_system_uuid = self.node.system_uuid().into();
            }
            (Err(wait), _) if wait.is(&reasons::WRONG_MACHINE) && self.in_service => {
                // A machine that has lost its power is Ready for a while. After that, the BMC lies.
                let stored = power
                    .status
                    .standing
                    .waits
                    .iter()
                    .find(|it| it.is(&reasons::WRONG_MACHINE));
                let since = stored.and_then(|stored| stored.since).unwrap_or(now);
                if wait.remedy == reasons::NOT_ON.remedy
                    && now > Timing::of(flags).timeout.after(since)
                {
                    record.node_uid = None;
                }
            }
            _ => {}
        }
        let report = Report::new(power, &record).with_waits(verdict.err());
        report.when_ready("Checked", "the BMC answers, is trusted, and is the node's")
    }
}

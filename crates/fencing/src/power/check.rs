//! The controller of NodePowers. It reads each BMC when its NodePower changes and at an interval,
//! so that a wrong password or address shows before the node fails. It sends no reset.

pub mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::fencing::{Fence, NodePower, NodePowerSpec};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Plan, Report, Text, TimeSpan, Uid, View};
use holdkeeper_runtime::{Cache, Context, Controller, Error, Observer, Samples, Watches, readable};
use jiff::Timestamp;
use parking_lot::Mutex;

use self::verdict::{Checked, is_in_service, read_system};
use super::machine::{CLAIMING, Machine, current_record};
use super::redfish::{BmcError, Endpoint, Reading, Redfish};
use crate::step::NoStep;
use crate::{flags, metrics, reasons};

/// How soon a Secret that is missing or refused is read again. Only a changed one is then sent.
const SECRET_RETRY: Duration = Duration::from_secs(15);
/// How soon any other failed check is repeated.
const RETRY: Duration = Duration::from_mins(1);

pub struct PowerChecks {
    redfish: Arc<Redfish>,
    /// By NodePower, so that a reconcile for another cause asks no BMC.
    latest: Mutex<BTreeMap<Text, Attempt>>,
}

#[derive(Clone)]
struct Attempt {
    circumstances: Circumstances,
    at: Timestamp,
    reading: Result<Reading, BmcError>,
}

/// What makes an earlier reading worthless if it changes.
#[derive(Clone, PartialEq)]
struct Circumstances {
    uids: [Uid; 2],
    generation: i64,
    in_service: bool,
}

pub enum Observed {
    Nothing,
    NoNode(Arc<NodePower>),
    /// A check, and when the next is due.
    Checked(Box<Checked>, Timestamp),
}

impl PowerChecks {
    pub fn new(redfish: Arc<Redfish>) -> Self {
        Self {
            redfish,
            latest: Mutex::default(),
        }
    }
}

impl Attempt {
    fn next_due(&self, machine: &Machine, flags: &Flags) -> Timestamp {
        let interval = flags::duration(flags, &flags::POWER_CHECK_INTERVAL).0;
        let in_service = self.circumstances.in_service;
        let pause = match &self.reading {
            Err(error)
                if [reasons::POWER_DENIED, reasons::NO_BMC_CREDENTIALS].contains(&error.reason) =>
            {
                SECRET_RETRY
            }
            reading if verdict::judge(machine, reading, in_service).is_err() => RETRY,
            _ => interval,
        };
        TimeSpan(pause.min(interval)).after(self.at)
    }
}

impl Controller for PowerChecks {
    const AREA: Area = Area::Fencing;
    const NAME: &'static str = "power";
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    const CONCURRENCY: usize = 16;
    const REQUIRES_CRD: bool = false;

    type Spec = NodePowerSpec;
    type Key = Text;
    type Observed = Observed;
    type Step = NoStep;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Text>) {
        if !flags::uses_power(flags) {
            return;
        }
        watches.on(|power: &NodePower, cache| {
            let keys = (CLAIMING.keys)(power);
            let rivals = keys
                .iter()
                .flat_map(|key| readable(cache.find(&CLAIMING, key)));
            let names = rivals.map(|rival| rival.meta.key.name.clone());
            names.chain([power.meta.key.name.clone()]).collect()
        });
        watches.on_change(|old: Option<&Node>, new, cache| {
            let facts = |node: &Node| {
                (
                    node.meta.uid.clone(),
                    node.is_ready(),
                    node.system_uuid().to_owned(),
                )
            };
            let node = new.or(old).filter(|_| old.map(facts) != new.map(facts));
            node.map_or_else(Vec::new, |node| key_of(node.name(), cache))
        });
        watches.on(|fence: &Fence, cache| key_of(&fence.spec.node_name, cache));
    }

    fn keys(&self, cache: &Cache, flags: &Flags) -> Vec<Text> {
        let powers = checked_powers(cache, flags);
        powers
            .iter()
            .map(|power| power.meta.key.name.clone())
            .collect()
    }

    async fn observe(&self, name: &Text, observer: &Observer<'_>) -> Result<Observed, Error> {
        let Observer { cache, live, flags } = *observer;
        let key = Key::cluster(name.clone());
        let earlier = self.latest.lock().remove(name);
        if !flags::uses_power(flags) {
            return Ok(Observed::Nothing);
        }
        let Some(power) = cache.get::<NodePower>(&key)? else {
            return Ok(Observed::Nothing);
        };
        let Some(node) = cache.get::<Node>(&key)? else {
            return Ok(Observed::NoNode(power));
        };
        let in_service = is_in_service(&node, &readable(cache.find(&Fence::OF_NODE, &key)));
        let circumstances = Circumstances {
            uids: [power.meta.uid.clone(), node.meta.uid.clone()],
            generation: power.meta.lifecycle.generation,
            in_service,
        };
        let machine = Machine::new(power, &node, cache, cache);
        let at = Timestamp::now();
        let earlier = earlier
            .filter(|it| it.circumstances == circumstances && at < it.next_due(&machine, flags));
        let attempt = match earlier {
            Some(attempt) => attempt,
            None => Attempt {
                reading: read_system(&self.redfish, &Endpoint::of(&machine.power), live, flags)
                    .await,
                circumstances,
                at,
            },
        };
        self.latest.lock().insert(name.clone(), attempt.clone());
        let due = attempt.next_due(&machine, flags);
        let checked = Checked {
            machine,
            node,
            in_service,
            reading: attempt.reading,
        };
        Ok(Observed::Checked(Box::new(checked), due))
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<NoStep> {
        match observed {
            Observed::Nothing => Plan::default(),
            Observed::NoNode(power) => {
                let wait = reasons::POWER_WITHOUT_NODE
                    .wait(power.object_ref(), "there is no Node of this name");
                Report::new(power, &current_record(power))
                    .with_waits([wait])
                    .into()
            }
            Observed::Checked(checked, due) => Plan {
                wake: Some(*due),
                ..checked.report(flags, now).into()
            },
        }
    }

    async fn apply(&self, step: &NoStep, _: &Context) -> Result<(), Error> {
        match *step {}
    }

    fn sample(&self, cache: &Cache, flags: &Flags, _: Timestamp, samples: &mut Samples) {
        metrics::sample_powers(&checked_powers(cache, flags), samples);
    }
}

fn checked_powers(cache: &Cache, flags: &Flags) -> Vec<Arc<NodePower>> {
    if flags::uses_power(flags) {
        readable(cache.all())
    } else {
        Vec::new()
    }
}

/// The key of the node's NodePower, if it has one.
fn key_of(node: &str, cache: &Cache) -> Vec<Text> {
    let power = cache.get::<NodePower>(&Key::cluster(node)).ok().flatten();
    power
        .iter()
        .map(|power| power.meta.key.name.clone())
        .collect()
}

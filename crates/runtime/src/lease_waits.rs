//! The waits that belong in no status of ours: those of Nodes and foreign resources, and failures
//! to observe.
//!
//! The leader puts them into an annotation of its Lease at each renewal. So they need no request or
//! permission of their own, and are visible even when nothing else can be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::{Area, ObjectRef, Text, Wait, whole_second};
use jiff::Timestamp;
use parking_lot::Mutex;

/// The limit is for each controller, so that one with many waits hides no other's.
const MAX_SHOWN: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct LeaseWaits(Arc<Mutex<BTreeMap<ControllerId, ControllerWaits>>>);

/// A controller's area and name.
pub(crate) type ControllerId = (Area, &'static str);

/// One controller's waits.
#[derive(Default)]
struct ControllerWaits {
    by_key: BTreeMap<String, Vec<WaitId>>,
    /// Each wait once, however many keys have it.
    waits: BTreeMap<WaitId, CountedWait>,
}

type WaitId = (ObjectRef, Text, Option<ObjectRef>);

struct CountedWait {
    wait: Wait,
    keys: usize,
}

/// The waits for the Lease.
#[derive(Default)]
pub(crate) struct TopWaits {
    pub waits: Vec<Wait>,
    pub omitted: usize,
}

impl LeaseWaits {
    /// Replaces the waits of one key.
    pub fn set(&self, controller: ControllerId, key: String, waits: Vec<Wait>, now: Timestamp) {
        let mut controllers = self.0.lock();
        let controller = controllers.entry(controller).or_default();
        // Added before the old ones are removed, so that a continuing wait keeps its `since`.
        let counted: Vec<_> = (waits.into_iter().map(|wait| controller.add(wait, now))).collect();
        let former = if counted.is_empty() {
            controller.by_key.remove(&key)
        } else {
            controller.by_key.insert(key, counted)
        };
        for id in former.into_iter().flatten() {
            controller.release(&id);
        }
    }

    /// Forgets the waits of a controller that is off.
    pub fn clear(&self, controller: ControllerId) {
        self.0.lock().remove(&controller);
    }

    pub fn waits(&self) -> Vec<Wait> {
        let controllers = self.0.lock();
        let counted = controllers
            .values()
            .flat_map(|controller| controller.waits.values());
        counted.map(|counted| counted.wait.clone()).collect()
    }

    /// Each controller's most urgent waits: first those that need a person.
    pub fn top(&self, now: Timestamp) -> TopWaits {
        let mut top = TopWaits::default();
        for controller in self.0.lock().values() {
            let mut waits: Vec<_> = controller.waits.values().map(|it| &it.wait).collect();
            waits.sort_by_key(|wait| (!wait.needs_person(now), wait.severity));
            top.omitted += waits.len().saturating_sub(MAX_SHOWN);
            let shown = waits.into_iter().take(MAX_SHOWN);
            top.waits.extend(shown.cloned());
        }
        top
    }
}

impl ControllerWaits {
    fn add(&mut self, mut wait: Wait, now: Timestamp) -> WaitId {
        let id = (
            wait.subject.clone(),
            wait.reason.clone(),
            wait.blocker.clone(),
        );
        let earlier = self.waits.get(&id);
        let since = earlier.and_then(|earlier| earlier.wait.since);
        wait.set_since(since.unwrap_or(whole_second(now)));
        let keys = earlier.map_or(0, |earlier| earlier.keys) + 1;
        self.waits.insert(id.clone(), CountedWait { wait, keys });
        id
    }

    fn release(&mut self, id: &WaitId) {
        match self.waits.get_mut(id) {
            Some(counted) if counted.keys > 1 => counted.keys -= 1,
            _ => drop(self.waits.remove(id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::Node;
    use holdkeeper_api::{Key, Reason, View};

    use super::*;

    fn wait(reason: &Reason, node: &str) -> Wait {
        reason.wait(Node::KIND.object(&Key::cluster(node)), "")
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_wait_stands_once_and_keeps_its_start_while_any_key_has_it() {
        let lease_waits = LeaseWaits::default();
        let set = |key: &str, count, second| {
            let waits = vec![wait(&Reason::KIND_FORBIDDEN, "*"); count];
            lease_waits.set(
                (Area::Fencing, "fencing"),
                key.to_owned(),
                waits,
                at(second),
            );
            lease_waits
                .waits()
                .iter()
                .map(|wait| wait.since)
                .collect::<Vec<_>>()
        };
        for (key, count, second) in [("a", 1, 1), ("a", 2, 2), ("b", 1, 3), ("a", 0, 4)] {
            assert_eq!(set(key, count, second), [Some(at(1))]);
        }
        assert_eq!(set("b", 0, 5), []);
    }

    #[test]
    fn a_flood_hides_neither_another_controller_nor_what_needs_a_person() {
        let lease_waits = LeaseWaits::default();
        let flood = (0..100).map(|number| wait(&Reason::RETRYING, &number.to_string()));
        let waits = flood.chain([wait(&Reason::DRY_RUN, "z")]).collect();
        lease_waits.set((Area::Volumes, "volumes"), String::new(), waits, at(0));
        let other = vec![wait(&Reason::RETRYING, "other")];
        lease_waits.set((Area::Fencing, "fencing"), String::new(), other, at(0));

        let TopWaits { waits, omitted } = lease_waits.top(at(0));
        assert_eq!((waits.len(), omitted), (MAX_SHOWN + 1, 101 - MAX_SHOWN));
        assert_eq!(waits[0].subject.name, "z");
        assert_eq!(waits[MAX_SHOWN].subject.name, "other");
    }
}

//! The simulated server's objects: generated on demand, unless they have been written.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use futures::channel::mpsc;
use holdkeeper_e2e::{Object, Value, json, now};
use parking_lot::Mutex;

use crate::samples::{Sample, key_of};
use crate::stamp::{Stamp, uuid};

/// The `resourceVersion` of every generated object.
const FIRST_VERSION: u64 = 1_000_000_000;

/// Holdkeeper may patch these, but does not decide their size.
const OTHERS_KINDS: [&str; 3] = ["nodes", "pods", "persistentvolumeclaims"];

#[derive(Default)]
pub struct Store {
    state: Mutex<State>,
    /// Held from a patch's read to its write.
    patching: Mutex<()>,
}

/// A patch names another `resourceVersion` than the object has.
pub struct Conflict;

#[derive(Default)]
struct State {
    writes: u64,
    collections: HashMap<String, Collection>,
    /// The size and resource of the largest object written.
    largest: (usize, String),
}

#[derive(Default)]
struct Collection {
    series: Vec<Stamp>,
    /// Every object's key, in etcd's order.
    objects: BTreeMap<String, Entry>,
    watches: Vec<(Filter, mpsc::UnboundedSender<Bytes>)>,
}

enum Entry {
    Generated { series: usize, number: usize },
    Written(Bytes),
}

/// Which objects a list or a watch is about.
#[derive(Default)]
pub struct Filter {
    pub namespace: String,
    /// JSON pointers, and the text that must be at each.
    pub terms: Vec<(String, String)>,
}

impl Filter {
    fn admits(&self, key: &str, entry: &Entry) -> bool {
        let within = |rest: &str| self.namespace.is_empty() || rest.starts_with('/');
        key.strip_prefix(&self.namespace).is_some_and(within)
            && match entry {
                _ if self.terms.is_empty() => true,
                // Holdkeeper selects only its own records, and the pods of the spare node.
                Entry::Generated { .. } => false,
                Entry::Written(json) => {
                    let object = parse(json);
                    self.terms.iter().all(|(at, text)| object.text(at) == text)
                }
            }
    }
}

impl Collection {
    fn json(&self, entry: &Entry) -> Bytes {
        match entry {
            Entry::Generated { series, number } => self.series[*series].copy(*number).into(),
            Entry::Written(json) => json.clone(),
        }
    }

    fn announce(&mut self, kind: &str, key: &str, json: &Bytes) {
        let entry = Entry::Written(json.clone());
        self.watches.retain(|(filter, watch)| {
            !filter.admits(key, &entry) || watch.unbounded_send(event(kind, json)).is_ok()
        });
    }
}

impl State {
    fn version(&self) -> u64 {
        FIRST_VERSION + self.writes
    }

    fn collection(&mut self, plural: &str) -> &mut Collection {
        self.collections.entry(plural.to_owned()).or_default()
    }

    /// Gives `object` the next version.
    fn commit(&mut self, mut object: Value) -> Bytes {
        self.writes += 1;
        object["metadata"]["resourceVersion"] = self.version().to_string().into();
        object.to_string().into()
    }
}

impl Store {
    pub fn generate(&self, sample: &Sample) {
        let mut state = self.state.lock();
        let collection = state.collection(sample.plural);
        let (keys, series) = (
            Stamp::new(key_of(&sample.object), &sample.tokens),
            collection.series.len(),
        );
        collection.objects.extend((0..sample.copies).map(|number| {
            let key = String::from_utf8(keys.copy(number)).expect("names are text");
            (key, Entry::Generated { series, number })
        }));
        let version = json!({"metadata": {"resourceVersion": FIRST_VERSION.to_string()}});
        let json = sample.object.with(version).to_string();
        collection.series.push(Stamp::new(json, &sample.tokens));
    }

    pub fn get(&self, plural: &str, key: &str) -> Option<Value> {
        let mut state = self.state.lock();
        let collection = state.collection(plural);
        let entry = collection.objects.get(key)?;
        Some(parse(&collection.json(entry)))
    }

    /// Creates or replaces an object, and returns it as stored.
    pub fn put(&self, plural: &str, mut object: Value) -> Bytes {
        let mut state = self.state.lock();
        let key = key_of(&object);
        if object.uid().is_empty() {
            object["metadata"]["uid"] = uuid(&key, 0).into();
            object["metadata"]["creationTimestamp"] = now().into();
        }
        let json = state.commit(object);
        if json.len() > state.largest.0 && !OTHERS_KINDS.contains(&plural) {
            state.largest = (json.len(), plural.to_owned());
        }
        let collection = state.collection(plural);
        let entry = Entry::Written(json.clone());
        let before = collection.objects.insert(key.clone(), entry);
        collection.announce(before.map_or("ADDED", |_| "MODIFIED"), &key, &json);
        json
    }

    /// Applies a merge patch, if the object exists.
    pub fn patch(&self, plural: &str, key: &str, patch: &Value) -> Option<Bytes> {
        self.try_patch(plural, key, patch).ok()?
    }

    pub fn try_patch(
        &self,
        plural: &str,
        key: &str,
        patch: &Value,
    ) -> Result<Option<Bytes>, Conflict> {
        const VERSION: &str = "/metadata/resourceVersion";
        let _patching = self.patching.lock();
        let Some(object) = self.get(plural, key) else {
            return Ok(None);
        };
        if !["", object.text(VERSION)].contains(&patch.text(VERSION)) {
            return Err(Conflict);
        }
        Ok(Some(self.put(plural, object.with(patch))))
    }

    /// One page of a list, which starts at the key `from`.
    pub fn page(&self, plural: &str, filter: &Filter, from: &str, limit: usize) -> Bytes {
        let (items, next) = self.items(plural, filter, from, limit);
        [self.head(&next), items, "]}".into()].concat().into()
    }

    fn head(&self, next: &str) -> Bytes {
        let version = self.state.lock().version().to_string();
        let metadata = json!({"resourceVersion": version, "continue": next});
        format!(r#"{{"metadata":{metadata},"items":["#).into()
    }

    /// Objects with commas between them, and the key of the next one, if any.
    fn items(&self, plural: &str, filter: &Filter, from: &str, limit: usize) -> (Bytes, String) {
        let mut state = self.state.lock();
        let collection = state.collection(plural);
        let mut entries = collection
            .objects
            .range(from.to_owned()..)
            .filter(|(key, entry)| filter.admits(key, entry));
        let page = entries.by_ref().take(limit);
        let items: Vec<_> = page.map(|(_, entry)| collection.json(entry)).collect();
        let next = entries.next().map_or("", |(key, _)| key);
        (items.join(&b',').into(), next.to_owned())
    }

    /// The events from now on. Nobody writes between a list and its watch.
    pub fn watch(&self, plural: &str, filter: Filter) -> mpsc::UnboundedReceiver<Bytes> {
        let (sender, events) = mpsc::unbounded();
        let mut state = self.state.lock();
        state.collection(plural).watches.push((filter, sender));
        events
    }

    /// Ends every watch with 410 Gone, and says how many there were.
    pub fn expire_watches(&self) -> usize {
        let gone = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"});
        let gone = event("ERROR", gone.to_string().as_bytes());
        let mut state = self.state.lock();
        let collections = state.collections.values_mut();
        collections
            .flat_map(|collection| collection.watches.drain(..))
            .filter(|(_, watch)| watch.unbounded_send(gone.clone()).is_ok())
            .count()
    }

    /// How many watches are open.
    pub fn watches(&self) -> usize {
        let state = self.state.lock();
        let watches = state.collections.values().flat_map(|kind| &kind.watches);
        watches.filter(|(_, watch)| !watch.is_closed()).count()
    }

    /// How many objects of a kind have been written.
    pub fn written(&self, plural: &str) -> usize {
        let mut state = self.state.lock();
        let entries = state.collection(plural).objects.values();
        entries
            .filter(|entry| matches!(entry, Entry::Written(_)))
            .count()
    }

    pub fn largest_write(&self) -> (usize, String) {
        self.state.lock().largest.clone()
    }
}

fn event(kind: &str, object: &[u8]) -> Bytes {
    let head = format!(r#"{{"type":"{kind}","object":"#);
    [head.as_bytes(), object, b"}\n"].concat().into()
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("the store holds JSON")
}

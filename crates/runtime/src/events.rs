//! Records Kubernetes Events in the background, so that they delay no step.

use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::{Event, EventType, Target, Text, truncate};
use http::Request;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as events_v1;
use kube::client::Body;
use kube::runtime::events::{self, Recorder, Reporter};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, service_fn};
use tracing::{info, warn};

use crate::backoff::Backoff;
use crate::client::Client;
use crate::error::Error;
use crate::fair_queue::FairQueue;

const MAX_NOTE_BYTES: usize = 1024;
const MAX_PENDING: usize = 1024;
const ATTEMPTS: u32 = 3;
const RETRY: Backoff = Backoff {
    first: Duration::from_millis(250),
    max: Duration::from_secs(1),
};

/// The Events that have yet to be written. Each is logged too, since the queue may drop some.
#[derive(Clone, Default)]
pub(crate) struct EventQueue {
    by_namespace: Arc<Mutex<FairQueue<Text, Event>>>,
    added: Arc<Notify>,
}

impl EventQueue {
    pub fn record(&self, event: Event) {
        let (object, reason, note) = (event.about.object_ref(), &event.reason, &event.message);
        match event.tone {
            EventType::Normal => info!(%object, %reason, ?note, "event"),
            EventType::Warning => warn!(%object, %reason, ?note, "event"),
        }
        let mut pending = self.by_namespace.lock();
        pending.push(event.about.key.namespace.clone(), event);
        if pending.len() > MAX_PENDING
            && let Some(dropped) = pending.drop_newest_of_longest()
        {
            warn!(object = %dropped.about.object_ref(), "too many Events are pending; dropping one");
        }
        self.added.notify_one();
    }

    /// Writes Events as `identity`, until `stop` is cancelled and none is pending.
    pub async fn run(self, client: Client, identity: Text, stop: CancellationToken) {
        let reporter = Reporter {
            controller: "holdkeeper.dev/holdkeeper".to_owned(),
            instance: Some(truncate(identity.to_string(), 128)),
        };
        loop {
            let next = self.by_namespace.lock().pop(|_| true);
            if let Some((_, event)) = next {
                publish(&client, &reporter, event).await;
                continue;
            }
            tokio::select! {
                biased;
                () = self.added.notified() => {}
                () = stop.cancelled() => return,
            }
        }
    }
}

async fn publish(client: &Client, reporter: &Reporter, event: Event) {
    let Target { kind, key, uid, .. } = &event.about;
    let regarding = ObjectReference {
        api_version: Some(kind.api_version(client.transport().version_of(kind))),
        kind: Some(kind.name.to_owned()),
        namespace: (!key.namespace.is_empty()).then(|| key.namespace.to_string()),
        name: Some(key.name.to_string()),
        uid: Some(uid.to_string()),
        ..ObjectReference::default()
    };
    let contents = events::Event {
        type_: match event.tone {
            EventType::Normal => events::EventType::Normal,
            EventType::Warning => events::EventType::Warning,
        },
        reason: event.reason.to_string(),
        note: Some(truncate(event.message, MAX_NOTE_BYTES)),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    // One Recorder for each Event. A shared one would merge Events that differ only in their note,
    // and would need the right to patch them.
    let recorder = Recorder::new(with_fixed_name(client, &key.name), reporter.clone());
    for attempt in 1..=ATTEMPTS {
        let Err(error) = recorder.publish(&contents, &regarding).await else {
            return;
        };
        let error = Error::from_kube(kind, error);
        match error.code() {
            Some(409) => return,
            None | Some(429 | 500..) if attempt < ATTEMPTS => {
                tokio::time::sleep(RETRY.pause(attempt - 1)).await;
            }
            _ => return warn!(object = %kind.object(key), %error, "cannot record an Event"),
        }
    }
}

/// A client that replaces the name which the Recorder gives an Event. That name changes with each
/// attempt, so a lost reply would cause a duplicate. It is also invalid if the object's name has
/// over 236 characters.
fn with_fixed_name(client: &Client, object_name: &str) -> kube::Client {
    let stem: String = object_name.chars().take(200).collect();
    let stem = stem.trim_end_matches(['-', '.']);
    let name = format!("{stem}.{:016x}", fastrand::u64(..));
    let middleware = client.middleware.clone();
    let service = service_fn(move |request: Request<Body>| {
        let (middleware, name) = (middleware.clone(), name.clone());
        async move {
            let (head, body) = request.into_parts();
            let mut event: events_v1::Event = serde_json::from_slice(&body.collect_bytes().await?)?;
            event.metadata.name = Some(name);
            let request = Request::from_parts(head, serde_json::to_vec(&event)?.into());
            Ok::<_, BoxError>(middleware.send(request).await?)
        }
    });
    kube::Client::new(service, "")
}

/// The Events that a caller reported last time. One that it reports again is not recorded again.
#[derive(Default)]
pub(crate) struct LastEvents(Vec<Event>);

impl LastEvents {
    pub fn record_new(&mut self, queue: &EventQueue, events: Vec<Event>) {
        let same = |a: &Event, b: &Event| {
            (&a.about.uid, &a.reason, &a.message) == (&b.about.uid, &b.reason, &b.message)
        };
        for event in &events {
            if !self.0.iter().any(|last| same(event, last)) {
                queue.record(event.clone());
            }
        }
        self.0 = events;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

//! Stands between one Holdkeeper process and the API server, records every request, and breaks those
//! that a scenario picks.

mod request;
mod serve;
mod stream;

use std::collections::{BTreeSet, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::AbortHandle;

pub use self::request::{Request, Requests};
use self::stream::Order;
use crate::api::Api;
use crate::transport::{RUNTIME, Transport};
use crate::wait::eventually;

type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

#[derive(Clone)]
enum Action {
    Answer {
        code: u16,
        retry_after: Option<u32>,
    },
    Disconnect,
    Hang,
    HangMidBody,
    Truncate,
    EndAtOnce,
    Hold,
    /// Once the server has accepted the request: make the call, then close the connection.
    LoseReply(Arc<dyn Fn() + Send + Sync>),
    Rewrite(Edit),
}

struct Rule {
    requests: Requests,
    action: Action,
    /// How many requests matched, including those skipped.
    matched: Mutex<usize>,
    lifted: watch::Sender<bool>,
}

impl Rule {
    fn applies_to(&self, request: &Request) -> bool {
        !*self.lifted.borrow() && self.requests.matches(request)
    }

    /// Counts a request, and says whether the fault strikes it.
    fn strikes(&self, request: &Request) -> bool {
        if !self.applies_to(request) {
            return false;
        }
        let mut matched = self.matched.lock();
        *matched += 1;
        *matched > self.requests.skip && *matched - self.requests.skip <= self.requests.times
    }
}

/// A fault in force. It stays so until lifted, whether or not this handle is kept.
#[derive(Clone)]
pub struct Fault(Arc<Rule>);

impl Fault {
    /// How many requests it has struck.
    pub fn hits(&self) -> usize {
        self.0
            .matched
            .lock()
            .saturating_sub(self.0.requests.skip)
            .min(self.0.requests.times)
    }

    /// Waits until it has struck at least `count` requests.
    #[track_caller]
    pub fn wait_hits(&self, count: usize) {
        eventually(
            &format!(
                "the fault on {:?} has struck {count} times",
                self.0.requests
            ),
            || self.hits() >= count,
        );
    }

    /// Ends the fault. Held requests go on; hung ones stay hung.
    pub fn lift(&self) {
        self.0.lifted.send_replace(true);
    }
}

#[derive(Default)]
struct Traffic {
    log: Vec<Request>,
    rules: Vec<Arc<Rule>>,
    /// The watches by resource.
    watches: Vec<(String, watch::Sender<Order>)>,
    frozen: HashSet<String>,
    writes_in_flight: usize,
    bytes: usize,
    /// What the API server said to requests that RBAC does not allow.
    denied: BTreeSet<String>,
}

struct Shared {
    upstream: Arc<Transport>,
    token: String,
    traffic: Mutex<Traffic>,
}

/// The fault proxy of one Holdkeeper process. Resources are named by their plural, as in a URL.
#[derive(Clone)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: AbortHandle,
}

impl Proxy {
    /// Serves plain HTTP on loopback, and signs what it forwards with `token`.
    pub(crate) fn start(api: &Api, token: &str) -> Self {
        let listener = RUNTIME
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .expect("listen on loopback");
        let address = listener.local_addr().expect("a listener has an address");
        let shared = Arc::new(Shared {
            upstream: api.transport.clone(),
            token: token.to_owned(),
            traffic: Mutex::default(),
        });
        let server = RUNTIME
            .spawn(serve::accept(listener, shared.clone()))
            .abort_handle();
        Self {
            address,
            shared,
            server,
        }
    }

    /// Closes every connection.
    pub(crate) fn stop(&self) {
        self.server.abort();
        // No panic here, since a scenario may be failing already. The transport's deadline bounds the wait.
        while self.is_writing() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.shared.traffic.lock().writes_in_flight > 0
    }

    /// The API server's messages for requests that RBAC denied. Any that are not taken fail the scenario.
    pub fn take_denials(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.shared.traffic.lock().denied)
    }

    /// Where the proxy listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The matching requests so far, in order of arrival.
    pub fn requests(&self, which: Requests) -> Vec<Request> {
        self.shared
            .traffic
            .lock()
            .log
            .iter()
            .filter(|request| which.matches(request))
            .cloned()
            .collect()
    }

    /// The size of all bodies so far, both ways and with watches, except for the election's.
    pub fn bytes(&self) -> usize {
        self.shared.traffic.lock().bytes
    }

    /// How many matching requests have arrived.
    pub fn count(&self, which: Requests) -> usize {
        self.shared
            .traffic
            .lock()
            .log
            .iter()
            .filter(|request| which.matches(request))
            .count()
    }

    /// Answers with an error status, without asking the API server.
    pub fn answer(&self, requests: Requests, code: u16) -> Fault {
        self.add(
            requests,
            Action::Answer {
                code,
                retry_after: None,
            },
        )
    }

    /// Answers 429 with a `Retry-After` header.
    pub fn throttle(&self, requests: Requests, retry_after_seconds: u32) -> Fault {
        self.add(
            requests,
            Action::Answer {
                code: 429,
                retry_after: Some(retry_after_seconds),
            },
        )
    }

    /// Lets the API server carry a request out, then closes the connection instead of replying.
    /// Requests that the server refuses pass, and are not counted.
    pub fn lose_reply(&self, requests: Requests) -> Fault {
        self.lose_reply_after(requests, || {})
    }

    pub(crate) fn lose_reply_after(
        &self,
        requests: Requests,
        call: impl Fn() + Send + Sync + 'static,
    ) -> Fault {
        self.add(requests, Action::LoseReply(Arc::new(call)))
    }

    /// Never forwards or answers.
    pub fn hang(&self, requests: Requests) -> Fault {
        self.add(requests, Action::Hang)
    }

    /// Sends the head and half of the body, and then nothing. A watch gets only the head.
    pub fn hang_mid_body(&self, requests: Requests) -> Fault {
        self.add(requests, Action::HangMidBody)
    }

    /// Answers 200 with an empty body, as a load balancer does that ends each watch at once.
    pub fn end_at_once(&self, requests: Requests) -> Fault {
        self.add(requests, Action::EndAtOnce)
    }

    /// Sends half of the body as if it were the whole.
    pub fn truncate(&self, requests: Requests) -> Fault {
        self.add(requests, Action::Truncate)
    }

    /// Keeps requests from the API server until the fault is lifted, so that a scenario can get in between
    /// a decision and its write.
    pub fn hold(&self, requests: Requests) -> Fault {
        self.add(requests, Action::Hold)
    }

    /// Edits every object in the responses: each item of a list, and each event of a watch, even one
    /// that is already open.
    pub fn rewrite(
        &self,
        requests: Requests,
        edit: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Fault {
        self.add(requests, Action::Rewrite(Arc::new(edit)))
    }

    /// Closes the connection without forwarding.
    pub fn disconnect(&self, requests: Requests) -> Fault {
        self.add(requests, Action::Disconnect)
    }

    /// Cuts every watch, and closes the connection of every request until the fault is lifted.
    pub fn outage(&self) -> Fault {
        let fault = self.disconnect(Requests::all());
        for (_, orders) in self.shared.traffic.lock().watches.drain(..) {
            orders.send_replace(Order::Cut);
        }
        fault
    }

    /// How many watches on a resource are open and not hung.
    pub fn open_watches(&self, resource: &str) -> usize {
        self.shared
            .traffic
            .lock()
            .watches
            .iter()
            .filter(|(watched, orders)| watched == resource && !orders.is_closed())
            .count()
    }

    /// Holds back the events of open and future watches on a resource, so that the cache goes stale.
    #[track_caller]
    pub fn freeze_watches(&self, resource: &str) {
        self.shared
            .traffic
            .lock()
            .frozen
            .insert(resource.to_owned());
        self.order(resource, Order::Freeze);
    }

    /// Delivers what [`Self::freeze_watches`] held back, and all that follows.
    pub fn thaw_watches(&self, resource: &str) {
        self.shared.traffic.lock().frozen.remove(resource);
        self.tell(resource, Order::Flow);
    }

    /// Breaks the connections of the open watches on a resource.
    #[track_caller]
    pub fn cut_watches(&self, resource: &str) {
        self.order(resource, Order::Cut);
    }

    /// Ends the open watches on a resource with 410 Gone. Events that a freeze held back are lost.
    #[track_caller]
    pub fn expire_watches(&self, resource: &str) {
        self.order(resource, Order::Expire);
    }

    /// Silences the open watches on a resource for good, without closing them. New ones work.
    #[track_caller]
    pub fn hang_watches(&self, resource: &str) {
        self.order(resource, Order::Hang);
    }

    /// Waits for a watch first, so that a fault cannot miss unnoticed.
    #[track_caller]
    fn order(&self, resource: &str, order: Order) {
        eventually(&format!("a watch on {resource} is open"), || {
            self.tell(resource, order)
        });
    }

    fn tell(&self, resource: &str, order: Order) -> bool {
        let mut told = false;
        self.shared
            .traffic
            .lock()
            .watches
            .retain(|(watched, orders)| {
                if watched != resource {
                    return true;
                }
                let open = orders.send(order).is_ok();
                told |= open;
                // The other orders are final.
                open && matches!(order, Order::Flow | Order::Freeze)
            });
        told
    }

    fn add(&self, requests: Requests, action: Action) -> Fault {
        let rule = Arc::new(Rule {
            requests,
            action,
            matched: Mutex::new(0),
            lifted: watch::Sender::new(false),
        });
        self.shared.traffic.lock().rules.push(rule.clone());
        Fault(rule)
    }
}

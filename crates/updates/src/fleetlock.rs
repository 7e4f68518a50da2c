//! The FleetLock listener, which turns each call into the annotations of the handshake.
//!
//! The protocol has no authentication, so a call is checked against the cache, and limited, before
//! it can cause a request to the API server.

mod call;
mod rate;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::fleetlock::BY_ID;
use holdkeeper_api::{Key, View};
use holdkeeper_runtime::{Error, Manager, ReadRequest, Server, Service, listen};
use http::Response;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tracing::{debug, info, warn};

use self::call::{Call, MAX_BODY_BYTES, Refusal, Verb};
use self::rate::{CallLimiter, RateDecision};
use crate::requester::{self, HandshakeState};

const TOKEN_PREFIX: &str = "fleetlock-";
/// The kubelet's and the controller's writes to the Node can each cause a conflict.
const ATTEMPTS: usize = 4;

/// The options that the updates controller adds to `holdkeeper run`.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "FleetLock")]
pub struct Options {
    /// Where to serve FleetLock, which has no authentication [default: nowhere]
    #[arg(
        long = "fleetlock-listen",
        id = "fleetlock_listen",
        value_name = "ADDR"
    )]
    listen: Option<String>,
    /// Accepts a node's calls from any address, as is needed behind NAT or a proxy
    #[arg(
        long = "fleetlock-any-source",
        id = "fleetlock_any_source",
        requires = "fleetlock_listen"
    )]
    any_source: bool,
    /// How many calls one address may make in a minute
    #[arg(long = "fleetlock-rate", id = "fleetlock_rate", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    rate: u32,
}

pub(crate) async fn install(manager: &mut Manager, options: Options) -> anyhow::Result<()> {
    if let Some(address) = &options.listen {
        let listener = listen("--fleetlock-listen", address).await?;
        info!(address = %listener.local_addr()?, "serving FleetLock");
        manager.serve("the FleetLock listener", |service| {
            let lock = FleetLock {
                service,
                any_source: options.any_source,
                rate: Mutex::new(CallLimiter::new(options.rate)),
            };
            Arc::new(lock).serve(listener)
        });
    }
    Ok(())
}

struct FleetLock {
    service: Service,
    any_source: bool,
    rate: Mutex<CallLimiter>,
}

impl FleetLock {
    async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        let _nodes = self.service.cache().subscribe::<Node>(|_| {});
        // The limit counts connections, so idle ones count too.
        let accept = |source| {
            let decision = self.rate.lock().admit(source, Instant::now());
            let lock = self.clone();
            let handler = move |request| lock.clone().respond(request, source, decision);
            (decision != RateDecision::Disconnect).then_some(handler)
        };
        let server = Server::with_bodies_up_to(MAX_BODY_BYTES);
        tokio::select! {
            // Calls are repeatable, so those in flight can be dropped.
            () = self.service.stopping() => Ok(()),
            never = server.serve(listener, accept) => match never {},
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: ReadRequest,
        source: IpAddr,
        decision: RateDecision,
    ) -> Response<String> {
        let outcome = if decision == RateDecision::Serve {
            self.answer(request, source).await
        } else {
            Err(Refusal::TooManyCalls)
        };
        debug!(%source, ?outcome, "FleetLock call");
        call::response(outcome)
    }

    async fn answer(&self, request: ReadRequest, source: IpAddr) -> Result<(), Refusal> {
        let call = Call::read(request)?;
        let node = self.identify(&call.id, source)?;
        for _ in 0..ATTEMPTS {
            match self.apply_call(call.verb, &node).await {
                Ok(outcome) => return outcome,
                Err(error) if error.is_stale() => {}
                Err(error) => {
                    warn!(node = node.name(), %error, "cannot answer a FleetLock call");
                    break;
                }
            }
        }
        Err(Refusal::Unavailable)
    }

    /// Finds the one Node with this ID, which is Zincati's default ID or the Node's name.
    fn identify(&self, id: &str, source: IpAddr) -> Result<Arc<Node>, Refusal> {
        let (cache, key) = (self.service.cache(), Key::cluster(id));
        let mut nodes = cache
            .find(&BY_ID, &key)
            .map_err(|_| Refusal::Unavailable)?
            .readable();
        nodes.extend(cache.get::<Node>(&key).ok().flatten());
        // Cloned machines share an ID, and only their addresses tell them apart.
        if !self.any_source || nodes.len() > 1 {
            nodes.retain(|node| is_source_of(source, node));
        }
        match nodes.as_slice() {
            [node] => Ok(node.clone()),
            _ => Err(Refusal::UnknownNode),
        }
    }

    /// Writes the annotations for a call. Reads the Node live, since a grant that only the cache still
    /// shows would reboot a node that is in service.
    async fn apply_call(&self, verb: Verb, known: &Node) -> Result<Result<(), Refusal>, Error> {
        let client = &self.service.client;
        let node = client.get::<Node>(known.key()).await?;
        let Some(node) = node.filter(|node| node.meta.uid == known.meta.uid) else {
            return Ok(Err(Refusal::UnknownNode));
        };
        let ours = |token: &str| token.starts_with(TOKEN_PREFIX);
        match (verb, HandshakeState::of(&node)) {
            (Verb::PreReboot, HandshakeState::Granted(token)) if ours(token) => {}
            (Verb::PreReboot, state) => {
                if state == HandshakeState::Free {
                    requester::request(client, &node, &requester::new_token(TOKEN_PREFIX)).await?;
                }
                return Ok(Err(Refusal::NotGranted));
            }
            (Verb::SteadyState, HandshakeState::Granted(token)) if ours(token) => {
                requester::report_done(client, &node, token).await?;
            }
            (Verb::SteadyState, HandshakeState::Requested(token)) if ours(token) => {
                requester::withdraw(client, &node).await?;
            }
            (Verb::SteadyState, _) => {}
        }
        Ok(Ok(()))
    }
}

/// Whether `source` is one of the node's addresses, or in its pod CIDRs. kube-proxy masquerades a
/// host's calls to a Service, usually to an address in its pod network.
fn is_source_of(source: IpAddr, node: &Node) -> bool {
    let mut networks = node
        .pod_cidrs()
        .filter_map(|cidr| cidr.parse::<IpNet>().ok());
    node.hosts().any(|host| host == source) || networks.any(|network| network.contains(&source))
}

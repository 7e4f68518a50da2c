//! Redfish servers: a small mock that can misbehave as vendors' BMCs do, and sushy-tools.

mod certificate;
mod serve;
mod sushy;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::certificate::Certificate;
pub use self::serve::{BmcCall, BmcFault};
use self::serve::{State, System};
pub use self::sushy::Sushy;
use crate::object::Object;
use crate::transport::RUNTIME;

/// A mock BMC with any number of systems. It carries a reset out at once, unless told otherwise.
pub struct Bmc {
    address: SocketAddr,
    certificate: Certificate,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Bmc {
    /// The password of the user `admin`, here and in [`Sushy`].
    pub const PASSWORD: &str = serve::PASSWORD;

    /// Starts one on loopback, with a self-signed certificate.
    pub fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST)
    }

    pub(crate) fn start_on(host: Ipv4Addr) -> Self {
        let listener = RUNTIME
            .block_on(TcpListener::bind((host, 0)))
            .expect("listen");
        let (certificate, state) = (Certificate::new(host), Arc::<Mutex<State>>::default());
        Self {
            address: listener.local_addr().expect("an address"),
            server: RUNTIME.spawn(serve::serve(
                listener,
                certificate.acceptor(),
                state.clone(),
            )),
            certificate,
            state,
        }
    }

    /// The Secret `bmc`, for Holdkeeper's namespace.
    pub fn secret() -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "bmc"},
            "stringData": {"username": "admin", "password": Self::PASSWORD},
        })
    }

    /// Adds a system that is On, with the name and the UUID of `node`. Returns a NodePower for it.
    pub fn add_node(&self, node: &Value) -> Value {
        self.add_system(node.name(), node.text("/status/nodeInfo/systemUUID"))
    }

    /// Adds a system that is On. Returns a NodePower of the same name, which pins the certificate.
    pub fn add_system(&self, name: &str, uuid: &str) -> Value {
        let system = System {
            uuid: uuid.to_owned(),
            power: json!("On"),
        };
        self.state.lock().systems.insert(name.to_owned(), system);
        json!({
            "apiVersion": "holdkeeper.dev/v1alpha1",
            "kind": "NodePower",
            "metadata": {"name": name},
            "spec": {"url": self.url(name), "secretName": "bmc", "certificateSHA256": [self.fingerprint()]},
        })
    }

    /// The URL of a system.
    pub fn url(&self, system: &str) -> String {
        format!("https://{}/redfish/v1/Systems/{system}", self.address)
    }

    /// The SHA-256 of its certificate, in hex.
    pub fn fingerprint(&self) -> String {
        self.certificate.fingerprint()
    }

    /// A system's `PowerState`.
    pub fn power(&self, system: &str) -> Value {
        self.state.lock().systems[system].power.clone()
    }

    /// Sets a system's `PowerState`. Null leaves the field out.
    pub fn set_power(&self, system: &str, power: impl Into<Value>) {
        self.state
            .lock()
            .systems
            .get_mut(system)
            .expect("a system")
            .power = power.into();
    }

    /// Answers each reset with this status and changes nothing. `None` makes it obey again.
    pub fn ignore_resets(&self, status: Option<u16>) {
        self.state.lock().ignoring = status;
    }

    /// Sets or ends a fault, which strikes every request.
    pub fn set_fault(&self, fault: Option<BmcFault>) {
        self.state.lock().fault = fault;
    }

    /// Carries out the `n`th request from now, and never answers it.
    pub fn swallow_nth(&self, n: usize) {
        let mut state = self.state.lock();
        state.swallowed = Some(state.calls.len() + n);
    }

    /// Whether that request has come.
    pub fn has_swallowed(&self) -> bool {
        let state = self.state.lock();
        state.swallowed.is_some_and(|nth| state.calls.len() >= nth)
    }

    /// Calls `switch` with a system's name and a `ResetType`, before the power state changes.
    pub(crate) fn drive(&self, switch: impl Fn(&str, &str) + Send + Sync + 'static) {
        self.state.lock().switch = Some(Arc::new(switch));
    }

    /// Every request so far.
    pub fn calls(&self) -> Vec<BmcCall> {
        self.state.lock().calls.clone()
    }

    /// The `ResetType` of each reset that a system has been sent.
    pub fn resets(&self, system: &str) -> Vec<String> {
        let calls = self
            .calls()
            .into_iter()
            .filter(|call| call.system == system);
        calls.filter_map(|call| call.reset).collect()
    }

    /// Whether a system has been sent `ForceOff` after `On`.
    pub fn was_forced_off_after_on(&self, system: &str) -> bool {
        let mut since_on = self
            .resets(system)
            .into_iter()
            .skip_while(|reset| reset != "On");
        since_on.any(|reset| reset == "ForceOff")
    }
}

impl Drop for Bmc {
    fn drop(&mut self) {
        self.server.abort();
    }
}

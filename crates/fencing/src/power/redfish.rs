//! Reads and resets one Redfish system. It uses Basic authentication, so a crash leaks no session.
//!
//! No text from a BMC reaches a message: one that has the password could echo it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdkeeper_api::fencing::NodePower;
use holdkeeper_api::{Key, Meta, ObjectRef, Reason, Text, Version, Wait, k8s};
use holdkeeper_runtime::Reader;
use holdkeeper_runtime::outbound::{Credential, Fingerprint, HttpClient, HttpError, Limits, Trust};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::address::BmcAddress;
use super::uuid::SystemUuid;
use crate::reasons;

const MAX_BODY: usize = 256 * 1024;
const FORBIDDEN: &str = "may not be read";
const JSON: HeaderValue = HeaderValue::from_static("application/json");
/// When the refused login of a NodePower that has since changed is forgotten.
const DENIAL_KEPT: Duration = Duration::from_hours(24 * 7);

/// How to reach a system. It comes only from a NodePower.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    url: Text,
    secret: Text,
    pins: Vec<Text>,
}

impl Endpoint {
    pub fn of(power: &NodePower) -> Self {
        Self {
            url: power.spec.url.clone(),
            secret: power.spec.secret_name.clone(),
            pins: power.spec.certificate_sha256.clone(),
        }
    }
}

/// Redfish's `PowerState`. Only `Off` is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Supply {
    On,
    Off,
    PoweringOn,
    PoweringOff,
    Paused,
    #[default]
    #[serde(other)]
    Unknown,
}

/// What a BMC says of a system.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub uuid: Option<SystemUuid>,
    pub supply: Supply,
}

impl Reading {
    /// The power state, if the system is the `expected` machine.
    pub fn of(&self, expected: SystemUuid) -> Result<Supply, BmcError> {
        let message = match self.uuid {
            Some(uuid) if uuid == expected => return Ok(self.supply),
            Some(uuid) => format!("the BMC reports the UUID {uuid}, and the node's is {expected}"),
            None => "the BMC reports no UUID that identifies a machine".to_owned(),
        };
        Err(BmcError::new(reasons::WRONG_MACHINE, message))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetType {
    ForceOff,
    On,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BmcError {
    pub reason: Reason,
    message: String,
}

impl BmcError {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    fn unusable(cause: impl std::fmt::Display) -> Self {
        Self::new(
            reasons::POWER_UNREACHABLE,
            format!("cannot use the BMC: {cause}"),
        )
    }

    fn denied() -> Self {
        Self::new(
            reasons::POWER_DENIED,
            "the BMC refuses the Secret's user name and password",
        )
    }

    /// Whether RBAC keeps the reader from the Secret.
    pub fn is_secret_forbidden(&self) -> bool {
        self.message.ends_with(FORBIDDEN)
    }

    pub fn wait(&self, subject: ObjectRef) -> Wait {
        self.reason.wait(subject, &self.message)
    }
}

impl From<HttpError> for BmcError {
    fn from(error: HttpError) -> Self {
        if !error.is_about_certificate() {
            return Self::unusable(error);
        }
        // What follows the second colon may hold the present time.
        let text = error.to_string();
        let cause = text.split(": ").nth(1).unwrap_or(&text);
        let cause = cause.replace("ApplicationVerificationFailure", "it matches no pin");
        let message =
            format!("the BMC's certificate is not trusted, so no password was sent: {cause}");
        Self::new(reasons::CERTIFICATE_MISMATCH, message)
    }
}

/// Connects to BMCs, and remembers which Secret each has refused.
#[derive(Default)]
pub struct Redfish {
    denials: Mutex<BTreeMap<Endpoint, (Version, Instant)>>,
}

/// One system, with a client and a credential for it.
pub struct System<'a> {
    redfish: &'a Redfish,
    endpoint: &'a Endpoint,
    address: BmcAddress,
    uri: Uri,
    client: HttpClient,
    credential: Credential,
    secret_version: Version,
    limits: Limits,
    /// From the last read.
    reset_target: Option<String>,
}

impl Redfish {
    /// Reads the Secret, and finds the system. A Secret that the BMC has refused is not sent again
    /// within `after_denial`, unless it has changed.
    pub async fn open<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        live: &Reader,
        deadline: Duration,
        after_denial: Duration,
    ) -> Result<System<'a>, BmcError> {
        let address = BmcAddress::parse(&endpoint.url);
        let address = address.map_err(|cause| BmcError::unusable(format!("spec.url {cause}")))?;
        let key = Key::new(live.own_namespace(), endpoint.secret.clone());
        let refuse = |cause| {
            BmcError::new(
                reasons::NO_BMC_CREDENTIALS,
                format!("the Secret {key} {cause}"),
            )
        };
        let secret: Secret = match live.get_as(&k8s::SECRET, &key).await {
            Ok(secret) => secret.ok_or_else(|| refuse("does not exist"))?,
            Err(error) if error.code() == Some(403) => return Err(refuse(FORBIDDEN)),
            Err(_) => return Err(refuse("cannot be read")),
        };
        let secret_version = secret.metadata.version;
        let denial = self.denials.lock().get(endpoint).copied();
        if denial
            .is_some_and(|(version, at)| version == secret_version && at.elapsed() < after_denial)
        {
            return Err(BmcError::denied());
        }
        let client = if endpoint.pins.is_empty() {
            HttpClient::new(&secret.trust().map_err(refuse)?)?
        } else {
            HttpClient::pinned(
                endpoint
                    .pins
                    .iter()
                    .filter_map(|pin| Fingerprint::parse(pin))
                    .collect(),
            )?
        };
        let mut system = System {
            redfish: self,
            endpoint,
            uri: address
                .uri()
                .ok_or_else(|| BmcError::unusable("spec.url is not a URL"))?,
            address,
            client,
            credential: secret.credential().map_err(refuse)?,
            secret_version,
            limits: Limits::new(deadline, MAX_BODY),
            reset_target: None,
        };
        if system.address.is_collection() {
            system.uri = system.only_member().await?;
        }
        Ok(system)
    }
}

impl System<'_> {
    pub async fn read(&mut self) -> Result<Reading, BmcError> {
        let system: ComputerSystem = self.get().await?;
        self.reset_target = system.actions.reset.target;
        Ok(Reading {
            uuid: system.uuid.as_deref().and_then(SystemUuid::parse),
            supply: system.power_state.unwrap_or_default(),
        })
    }

    /// Where the last read said that resets go.
    pub fn reset_target(&self) -> Result<Uri, BmcError> {
        let target = self.reset_target.as_deref();
        self.follow(target.ok_or_else(|| BmcError::unusable("the system has no Reset action"))?)
    }

    /// Asks for a change of power. No status proves that it has happened, or that it has not.
    pub async fn reset(&self, target: Uri, reset: ResetType) -> Result<StatusCode, BmcError> {
        let body = json!({"ResetType": format!("{reset:?}")}).to_string();
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        request.headers_mut().insert(header::CONTENT_TYPE, JSON);
        Ok(self.send(target, request).await?.status())
    }

    async fn only_member(&self) -> Result<Uri, BmcError> {
        match &self.get::<Collection>().await?.members[..] {
            [member] => self.follow(&member.id),
            members => Err(BmcError::new(
                reasons::WRONG_MACHINE,
                format!(
                    "the BMC has {} systems, so spec.url must name one",
                    members.len()
                ),
            )),
        }
    }

    fn follow(&self, link: &str) -> Result<Uri, BmcError> {
        let uri = self.address.follow(link);
        uri.ok_or_else(|| BmcError::unusable("it links to another origin"))
    }

    async fn get<T: DeserializeOwned>(&self) -> Result<T, BmcError> {
        let response = self.send(self.uri.clone(), Request::default()).await?;
        let mut denials = self.redfish.denials.lock();
        match response.status().as_u16() {
            200 => {
                denials.remove(self.endpoint);
                drop(denials);
                let body = serde_json::from_slice(response.body());
                body.map_err(|_| BmcError::unusable("its answer is not Redfish"))
            }
            401 | 403 => {
                denials.retain(|_, (_, at)| at.elapsed() < DENIAL_KEPT);
                denials.insert(self.endpoint.clone(), (self.secret_version, Instant::now()));
                Err(BmcError::denied())
            }
            code @ 300..=399 => Err(BmcError::unusable(format!(
                "it redirects with HTTP {code}, which is not followed"
            ))),
            code => Err(BmcError::unusable(format!("it answers HTTP {code}"))),
        }
    }

    async fn send(
        &self,
        uri: Uri,
        mut request: Request<bytes::Bytes>,
    ) -> Result<Response<Vec<u8>>, BmcError> {
        *request.uri_mut() = uri;
        request.headers_mut().insert(header::ACCEPT, JSON);
        self.credential.sign(&mut request);
        Ok(self.client.send(request, self.limits).await?)
    }
}

/// Not `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Secret {
    metadata: Meta,
    data: BTreeMap<String, String>,
}

impl Secret {
    fn field(&self, name: &str) -> Option<String> {
        String::from_utf8(STANDARD.decode(self.data.get(name)?).ok()?).ok()
    }

    fn credential(&self) -> Result<Credential, &'static str> {
        let username = self.field("username").ok_or("has no username")?;
        let password = self.field("password").ok_or("has no password")?;
        // A file's last newline is no part of the password. Its spaces may be.
        let credential =
            Credential::basic(username.trim(), password.trim_end_matches(['\r', '\n']));
        credential.ok_or("has a username with a colon")
    }

    fn trust(&self) -> Result<Trust, &'static str> {
        if !self.data.contains_key("ca.crt") {
            return Ok(Trust::system());
        }
        let authorities = self
            .field("ca.crt")
            .and_then(|pem| Trust::authorities(pem.as_bytes()));
        authorities.ok_or("has a ca.crt that holds no PEM certificate")
    }
}

#[derive(Deserialize)]
struct Collection {
    #[serde(rename = "Members")]
    members: Vec<Link>,
}

#[derive(Deserialize)]
struct Link {
    #[serde(rename = "@odata.id")]
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ComputerSystem {
    #[serde(rename = "UUID")]
    uuid: Option<String>,
    power_state: Option<Supply>,
    actions: Actions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actions {
    #[serde(rename = "#ComputerSystem.Reset")]
    reset: Action,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Action {
    target: Option<String>,
}

//! The webhook's self-signed certificate, which all replicas share through a Secret.
//!
//! Its host names come from the MutatingWebhookConfiguration, whose `caBundle` is set to it. Every
//! write is conditional, so all replicas can run this without leader election.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use holdkeeper_api::k8s::SECRET;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Key, Kind, Meta, Reason, View, Wait, WatchScope};
use holdkeeper_runtime::{Error, Service, Write};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan as _};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

const CONFIGURATION: &str = "holdkeeper";
const SECRET_NAME: &str = "holdkeeper-webhook";
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often to check whether the certificate is due for renewal. The check reads only the cache.
const CHECK_INTERVAL: Duration = Duration::from_hours(1);
const LIFETIME_DAYS: i32 = 730;
const RENEW_AFTER_DAYS: i32 = 365;

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct WebhookConfiguration {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    webhooks: Vec<Value>,
}

impl View for WebhookConfiguration {
    const KIND: Kind = Kind::cluster(
        "admissionregistration.k8s.io",
        &["v1"],
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    const EXTENT: WatchScope = WatchScope::Named("", CONFIGURATION);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct TlsSecret {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    data: TlsData,
}

impl View for TlsSecret {
    const KIND: Kind = SECRET;
    const EXTENT: WatchScope = WatchScope::OwnNamed(SECRET_NAME);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

// The keys of the Secret's data. Each value is PEM.
const CERTIFICATE: &str = "tls.crt";
const PRIVATE_KEY: &str = "tls.key";
/// This certificate and the one before, which another replica may still be serving.
const CA_BUNDLE: &str = "ca.crt";

/// The Secret's data. `Debug` hides it, since it includes the private key.
#[derive(Clone, Default, PartialEq, Deserialize)]
struct TlsData(BTreeMap<String, ByteString>);

impl TlsData {
    fn pem(&self, key: &str) -> &[u8] {
        self.0.get(key).map_or(&[], |value| &value.0)
    }
}

impl fmt::Debug for TlsData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsData").finish_non_exhaustive()
    }
}

/// An annotation on the Secret: the certificate's host names, and when to renew it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CertificateInfo {
    hosts: BTreeSet<String>,
    renew_at: Timestamp,
}

impl VersionedAnnotation for CertificateInfo {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/certificate";
}

/// Reconciles the Secret and the `caBundle` whenever either changes, and sends the certificate to
/// the server. Never returns.
pub async fn maintain(service: &Service, tls_sender: watch::Sender<Option<TlsAcceptor>>) {
    let changed = Arc::new(Notify::new());
    let [on_secret, on_configuration] = [changed.clone(), changed.clone()];
    let cache = service.cache();
    let _watched = (
        cache.subscribe::<TlsSecret>(move |_| on_secret.notify_one()),
        cache.subscribe::<WebhookConfiguration>(move |_| on_configuration.notify_one()),
    );
    let mut last = None;
    loop {
        let error = reconcile(service, &tls_sender).await.err();
        let wait = error.as_ref().and_then(anyhow::Error::downcast_ref::<Wait>);
        let starting = wait.is_some_and(|wait| wait.is(&Reason::KIND_SYNCING));
        let failure = error.map(|error| format!("{error:#}"));
        let pause = if failure.is_some() {
            RETRY_INTERVAL
        } else {
            CHECK_INTERVAL
        };
        match &failure {
            _ if starting || last.as_ref() == Some(&failure) => {}
            Some(cause) => warn!(cause, "the webhook is not ready"),
            None => info!("the webhook is ready"),
        }
        last = Some(failure);
        let _ = timeout(pause, changed.notified()).await;
    }
}

async fn reconcile(
    service: &Service,
    tls_sender: &watch::Sender<Option<TlsAcceptor>>,
) -> anyhow::Result<()> {
    let client = &service.client;
    let key = Key::cluster(CONFIGURATION);
    let configuration = service.cache().get::<WebhookConfiguration>(&key)?;
    let configuration = configuration.ok_or_else(|| {
        anyhow!("the MutatingWebhookConfiguration {CONFIGURATION} does not exist")
    })?;
    let hosts: BTreeSet<_> = configuration.webhooks.iter().filter_map(host).collect();
    ensure!(
        !hosts.is_empty(),
        "the MutatingWebhookConfiguration {CONFIGURATION} names no webhook"
    );

    let stored = certificate_for(hosts, service).await?;
    tls_sender.send_replace(Some(acceptor(&stored.data)?));

    let mut webhooks = configuration.webhooks.clone();
    let bundle = ByteString(stored.data.pem(CA_BUNDLE).to_vec());
    for webhook in &mut webhooks {
        if let Some(Value::Object(config)) = webhook.get_mut("clientConfig") {
            config.insert("caBundle".to_owned(), json!(bundle));
        }
    }
    if webhooks != configuration.webhooks {
        // Read live, or replicas with different cached Secrets would overwrite each other's bundle.
        let live = client.get::<TlsSecret>(stored.key()).await?;
        ensure!(live.as_ref() == Some(&*stored), Error::Stale);
        let patch = Write::patch(configuration.target(), json!({"webhooks": webhooks}));
        let written = client.write(patch).await;
        written.context("cannot write the caBundle")?;
    }
    Ok(())
}

/// Returns the Secret, after issuing a new certificate if the stored one is missing, invalid, due
/// for renewal or for other hosts.
async fn certificate_for(
    hosts: BTreeSet<String>,
    service: &Service,
) -> anyhow::Result<Arc<TlsSecret>> {
    let key = Key::new(service.client.own_namespace(), SECRET_NAME);
    let stored = service.cache().get::<TlsSecret>(&key)?;
    let now = Timestamp::now();
    if let Some(stored) = &stored
        && CertificateInfo::read(&stored.meta)?
            .is_some_and(|info| info.hosts.is_superset(&hosts) && now < info.renew_at)
        && acceptor(&stored.data).is_ok()
    {
        return Ok(stored.clone());
    }
    let (info, data) = issue(hosts, stored.as_ref().map(|stored| &stored.data), now)?;
    let secret = json!(Secret {
        metadata: ObjectMeta {
            labels: Some([(Meta::EXCLUDE_FROM_BACKUP.into(), "true".into())].into()),
            annotations: Some([(CertificateInfo::ANNOTATION.into(), info.encode())].into()),
            ..ObjectMeta::default()
        },
        data: Some(data.0),
        ..Secret::default()
    });
    let write = match stored {
        Some(stored) => Write::patch(stored.target(), secret),
        None => Write::create(SECRET, &key, secret),
    };
    let reply = service.client.write(write).await;
    let reply = reply.with_context(|| format!("cannot write the Secret {key}"))?;
    Ok(Arc::new(reply.decode()?))
}

/// The name under which the API server calls a webhook.
fn host(webhook: &Value) -> Option<String> {
    let client = &webhook["clientConfig"];
    if let Some(url) = client["url"].as_str() {
        let url: http::Uri = url.parse().ok()?;
        return Some(url.host()?.trim_matches(['[', ']']).to_owned());
    }
    let service = &client["service"];
    let (name, namespace) = (service["name"].as_str()?, service["namespace"].as_str()?);
    Some(format!("{name}.{namespace}.svc"))
}

fn issue(
    hosts: BTreeSet<String>,
    previous: Option<&TlsData>,
    now: Timestamp,
) -> anyhow::Result<(CertificateInfo, TlsData)> {
    let in_days = |days: i32| now.to_zoned(TimeZone::UTC).checked_add(days.days());
    let validity = |days| {
        let date = in_days(days)?;
        let (month, day) = (date.month().unsigned_abs(), date.day().unsigned_abs());
        anyhow::Ok(rcgen::date_time_ymd(date.year().into(), month, day))
    };
    let mut params = rcgen::CertificateParams::new(Vec::from_iter(hosts.clone()))?;
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, SECRET_NAME);
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    // Valid from yesterday, since the API server's clock may be behind.
    (params.not_before, params.not_after) = (validity(-1)?, validity(LIFETIME_DAYS)?);
    let key = rcgen::KeyPair::generate()?;
    let certificate = params.self_signed(&key)?.pem();

    let previous = previous.filter(|previous| acceptor(previous).is_ok());
    let previous = previous.map(|previous| previous.pem(CERTIFICATE));
    let bundle = [certificate.as_bytes(), previous.unwrap_or_default()].concat();
    let data = TlsData(BTreeMap::from([
        (CA_BUNDLE.into(), ByteString(bundle)),
        (CERTIFICATE.into(), ByteString(certificate.into())),
        (PRIVATE_KEY.into(), ByteString(key.serialize_pem().into())),
    ]));
    let renew_at = in_days(RENEW_AFTER_DAYS)?.timestamp();
    Ok((CertificateInfo { hosts, renew_at }, data))
}

fn acceptor(data: &TlsData) -> anyhow::Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_slice(data.pem(CERTIFICATE))?;
    let key = PrivateKeyDer::from_pem_slice(data.pem(PRIVATE_KEY))?;
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the provider that the binary has"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config).into())
}

//! Reads the leader's `/metrics`, for a subcommand that shows what only the leader's memory holds.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use holdkeeper_api::k8s::Pod;
use holdkeeper_api::{Key, View};
use http::Request;

use crate::Reader;
use crate::election::Lease;
use crate::outbound::{HttpClient, Limits, Trust};

const LIMITS: Limits = Limits::new(Duration::from_secs(30), 256 << 20);

/// The text of the leader's metrics: through the API server if the leader is a pod, and else from
/// the address that it shows in its Lease.
pub async fn leader_metrics(reader: &Reader) -> anyhow::Result<String> {
    let key = Key::new(reader.own_namespace(), Lease::NAME);
    let lease = reader.get::<Lease>(&key).await;
    let lease = lease.with_context(|| format!("cannot read the Lease {key}"))?;
    let (host, address) = (lease.as_ref())
        .and_then(|lease| lease.holder_host().zip(lease.listen_address()))
        .ok_or_else(|| anyhow!("the Lease {key} shows no leader; see `holdkeeper status`"))?;
    let pod = key.sibling(host);
    let found = reader.get::<Pod>(&pod).await;
    if found
        .with_context(|| format!("cannot read the leader's pod {pod}"))?
        .is_none()
    {
        let metrics = fetch(address).await;
        return metrics
            .with_context(|| format!("the leader is no pod, and cannot be read at {address}"));
    }
    let api = reader.api(&Pod::KIND, "v1", &pod.namespace);
    let path = format!(
        "{}/{host}:{}/proxy/metrics",
        api.resource_url(),
        address.port()
    );
    let text = api
        .into_client()
        .request_text(Request::get(path).body(Vec::new())?)
        .await;
    text.map_err(|error| crate::Error::from_kube(&Pod::KIND, error)).with_context(|| {
        format!("cannot read the metrics of the pod {pod}, which takes get on pods/proxy, and a way from the API server to its port {}", address.port())
    })
}

async fn fetch(mut address: SocketAddr) -> anyhow::Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let request = Request::get(format!("http://{address}/metrics")).body(Vec::new().into())?;
    let response = HttpClient::new(&Trust::nobody())?
        .send(request, LIMITS)
        .await?;
    ensure!(
        response.status().is_success(),
        "it answered {}",
        response.status()
    );
    let text = String::from_utf8(response.into_body())?;
    ensure!(
        text.contains("holdkeeper_"),
        "something else answers there; if the leader has just changed, try again"
    );
    Ok(text)
}

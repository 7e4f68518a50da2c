//! Reads usage from a kubelet's `/stats/summary`.
//!
//! A kubelet could replay at the API server any token that it is shown. So it gets a short-lived
//! token of a ServiceAccount that may only read statistics, and never the manager's.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::{Key, Text, View};
use holdkeeper_runtime::outbound::{Credential, HttpClient, HttpError, Trust};
use holdkeeper_runtime::{Cache, Reader};
use http::{Request, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::sample::{Clock, Figures, Reading};
use super::settings::Timing;
use super::tracker::Question;

const SERVICE_ACCOUNT: &str = "holdkeeper-usage";
/// The least that the API server issues.
const TOKEN_LIFETIME: Duration = Duration::from_mins(10);
const TOKEN_USED_FOR: Duration = Duration::from_mins(8);
/// Room for about 500 volumes of one pod. Decoded, a list of empty ones is fifty times its size.
const MAX_POD_BYTES: usize = 256 << 10;

pub struct Kubelets {
    reader: Reader,
    cache: Cache,
    client: Result<HttpClient, HttpError>,
    timing: Timing,
    /// The token or the failure to get one, and when to ask again.
    token: Mutex<Option<(Result<Credential, String>, Instant)>>,
}

impl Kubelets {
    pub fn new(reader: Reader, cache: Cache, insecure_tls: bool, timing: Timing) -> Self {
        let trust = if insecure_tls {
            Trust::anybody()
        } else {
            Trust::cluster(&reader)
        };
        Self {
            client: HttpClient::new(&trust),
            reader,
            cache,
            timing,
            token: Mutex::default(),
        }
    }

    /// Groups claims by the node to ask. Of several that mount a claim, that is a Ready one.
    pub fn batches(&self, questions: Vec<Question>) -> BTreeMap<Text, Vec<Question>> {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for question in questions {
            let pods = question.pods.iter().cycle();
            let first = question.attempt as usize % question.pods.len().max(1);
            let pods = pods.skip(first).take(question.pods.len());
            let nodes = pods.filter_map(|pod| pod.node.as_deref());
            if let Some(node) = nodes.min_by_key(|node| self.ready_node(node).is_err()) {
                batches.entry(Text::from(node)).or_default().push(question);
            }
        }
        batches
    }

    /// One reading for each question.
    pub async fn read(&self, node: &Text, questions: &[Question]) -> Result<Vec<Reading>, String> {
        let readings = self
            .fetch(node)
            .await
            .and_then(|body| readings(&body, node, questions));
        readings.map_err(|cause| format!("cannot read the kubelet of {node}: {cause}"))
    }

    fn ready_node(&self, name: &str) -> Result<Arc<Node>, String> {
        let node = self.cache.get::<Node>(&Key::cluster(name));
        let node = node.map_err(|wait| wait.message.clone())?;
        node.filter(|node| node.is_ready())
            .ok_or_else(|| "the node is not Ready".to_owned())
    }

    async fn fetch(&self, node: &str) -> Result<Vec<u8>, String> {
        let address = address(&*self.ready_node(node)?)?;
        let client = self.client.as_ref().map_err(ToString::to_string)?;
        let request = Request::get(format!("https://{address}/stats/summary"));
        let mut request = request
            .body(Vec::new().into())
            .map_err(|error| error.to_string())?;
        self.token().await?.sign(&mut request);
        let response = client.send(request, self.timing.limits()).await;
        let response = response.map_err(|error| match error {
            HttpError::Failed(cause) if cause.contains("certificate") => {
                format!("{cause}; give kubelets certificates of the cluster's CA, or set volumes.kubelet-insecure-tls")
            }
            error => error.to_string(),
        })?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(format!(
                "it answered {status}; it must accept tokens, and the ServiceAccount {SERVICE_ACCOUNT} needs get on nodes/stats"
            )),
            status => Err(format!("it answered {status}")),
        }
    }

    async fn token(&self) -> Result<Credential, String> {
        let mut known = self.token.lock().await;
        if let Some((token, _)) = known.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return token.clone();
        }
        let requested = Instant::now();
        let token = self
            .reader
            .request_token(SERVICE_ACCOUNT, TOKEN_LIFETIME)
            .await;
        let token = token.map_err(|error| {
            format!("cannot get a token of the ServiceAccount {SERVICE_ACCOUNT}: {error}")
        });
        let until = match token {
            Ok(_) => requested + TOKEN_USED_FOR,
            Err(_) => Instant::now() + self.timing.interval.0 / 2,
        };
        *known = Some((token.clone(), until));
        token
    }
}

/// A node writes its own addresses, so a name or a link-local address is never dialled.
fn address(node: &Node) -> Result<SocketAddr, String> {
    let internal = node.addresses.iter().filter(|it| it.kind == "InternalIP");
    let hosts = internal.filter_map(|it| it.address.parse::<IpAddr>().ok());
    let is_link_local = |host: &IpAddr| match host {
        IpAddr::V4(host) => host.is_link_local() || host.is_broadcast(),
        IpAddr::V6(host) => host.is_unicast_link_local(),
    };
    let host = hosts
        .map(|host| host.to_canonical())
        .find(|host| !(is_link_local(host) || host.is_unspecified() || host.is_multicast()));
    let host = host.ok_or("the node has no InternalIP that may be dialled")?;
    let port = node
        .kubelet_port()
        .ok_or("the node names no port of its kubelet")?;
    Ok((host, port).into())
}

#[derive(Deserialize)]
struct Summary<'a> {
    #[serde(borrow)]
    pods: Option<Vec<PodStats<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStats<'a> {
    pod_ref: PodRef,
    /// Decoded only for a pod that is asked about, so that a bad figure affects no other.
    #[serde(borrow)]
    volume: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct PodRef {
    uid: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeStats {
    pvc_ref: Option<ClaimRef>,
    time: Option<Timestamp>,
    capacity_bytes: Option<u64>,
    used_bytes: Option<u64>,
    available_bytes: Option<u64>,
    inodes: Option<u64>,
    inodes_used: Option<u64>,
}

#[derive(Deserialize)]
struct ClaimRef {
    namespace: Text,
    name: Text,
}

fn readings(body: &[u8], node: &Text, questions: &[Question]) -> Result<Vec<Reading>, String> {
    let summary: Summary =
        serde_json::from_slice(body).map_err(|_| "its answer is not a summary")?;
    let pods = summary.pods.into_iter().flatten();
    let volumes: BTreeMap<_, _> = pods
        .filter_map(|pod| Some((pod.pod_ref.uid, pod.volume?)))
        .collect();
    let reading = |question: &Question| {
        // Only pods that the cache has on this node count, so a node cannot speak for others' claims.
        let is_here = |pod: &&Arc<Pod>| pod.node.as_deref() == Some(node.as_str());
        let pods = question.pods.iter().filter(is_here);
        let mut listed = pods.filter_map(|pod| volumes.get(pod.meta.uid.to_string().as_str()));
        let reading = listed.find_map(|volumes| reading(volumes, question.claim.key(), node));
        reading.unwrap_or_else(|| {
            let cause = format!("the kubelet of {node} has no statistics for it; its driver may lack GET_VOLUME_STATS");
            Reading::Missing(cause.into())
        })
    };
    Ok(questions.iter().map(reading).collect())
}

/// What the volumes of one pod say of a claim.
fn reading(volumes: &RawValue, claim: &Key, node: &Text) -> Option<Reading> {
    let invalid = |what: &str| {
        Reading::Invalid(format!("the kubelet of {node} reports {what} for it").into())
    };
    if volumes.get().len() > MAX_POD_BYTES {
        return Some(invalid("too many statistics"));
    }
    let Ok(volumes) = serde_json::from_str::<Vec<VolumeStats>>(volumes.get()) else {
        return Some(invalid("malformed statistics"));
    };
    let is_claim = |it: &ClaimRef| it.namespace == claim.namespace && it.name == claim.name;
    let stats = volumes
        .iter()
        .find(|it| it.pvc_ref.as_ref().is_some_and(is_claim))?;
    let figures = Figures::new([
        stats.capacity_bytes,
        stats.used_bytes,
        stats.available_bytes,
        stats.inodes,
        stats.inodes_used,
    ]);
    Some(match (stats.time, figures) {
        (Some(time), Ok(figures)) => Reading::Measured(Clock::Node(node.clone(), time), figures),
        (None, _) => invalid("no time"),
        (_, Err(missing)) => {
            invalid(["no capacityBytes", "no usedBytes", "no availableBytes"][missing])
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn only_a_routable_internal_address_is_chosen() {
        let chosen = |kind: &str, host: &str| {
            let status = json!({
                "addresses": [{"type": kind, "address": host}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            });
            let node = from_value(json!({"metadata": {}, "status": status})).unwrap();
            address(&node).ok().map(|address| address.to_string())
        };
        assert_eq!(chosen("InternalIP", "10.0.0.1").unwrap(), "10.0.0.1:10250");
        assert_eq!(chosen("InternalIP", "fd00::1").unwrap(), "[fd00::1]:10250");
        assert_eq!(chosen("ExternalIP", "10.0.0.1"), None);
        for host in [
            "169.254.0.7",
            "::ffff:169.254.0.7",
            "fe80::1",
            "0.0.0.0",
            "example.com",
        ] {
            assert_eq!(chosen("InternalIP", host), None, "{host}");
        }
    }

    /// What the node `a` is taken to say of the claim `data`, which the pod `p` mounts on `node`.
    fn read(node: &str, uid: &str, volume: &Value) -> Reading {
        let pod = json!({"metadata": {"uid": "p"}, "spec": {"nodeName": node}});
        let claim = json!({"metadata": {"namespace": "ns", "name": "data"}});
        let question = Question {
            policy: Key::default(),
            claim: Arc::new(from_value(claim).unwrap()),
            pods: [Arc::new(from_value(pod).unwrap())].into(),
            attempt: 0,
        };
        let summary =
            json!({"pods": [{"podRef": {"uid": uid}, "volume": [{"name": "token"}, volume]}]});
        readings(summary.to_string().as_bytes(), &"a".into(), &[question])
            .unwrap()
            .remove(0)
    }

    fn volume() -> Value {
        json!({
            "pvcRef": {"namespace": "ns", "name": "data"}, "time": "2026-01-01T00:00:00Z",
            "capacityBytes": 10, "usedBytes": 1, "availableBytes": 8, "inodes": 5, "inodesUsed": 1,
        })
    }

    #[test]
    fn a_node_speaks_only_for_the_pods_that_it_runs() {
        assert!(matches!(read("a", "p", &volume()), Reading::Measured(..)));
        assert!(matches!(read("b", "p", &volume()), Reading::Missing(_)));
        assert!(matches!(read("a", "other", &volume()), Reading::Missing(_)));
    }

    #[test]
    fn statistics_past_the_cap_are_refused_before_they_are_decoded() {
        let with_empty_volumes = |count: usize| {
            let volumes = format!("[{}{}]", "{},".repeat(count), volume());
            let volumes = RawValue::from_string(volumes).unwrap();
            reading(&volumes, &Key::new("ns", "data"), &"a".into()).unwrap()
        };
        let most = (MAX_POD_BYTES - format!("[{}]", volume()).len()) / "{},".len();
        assert!(matches!(with_empty_volumes(most), Reading::Measured(..)));
        assert!(
            matches!(with_empty_volumes(most + 1), Reading::Invalid(cause) if cause.contains("too many"))
        );
    }

    #[test]
    fn a_missing_or_negative_figure_is_never_zero() {
        let with = |field: &str, value: Value| {
            let mut volume = volume();
            volume[field] = value;
            read("a", "p", &volume)
        };
        for field in ["time", "capacityBytes", "usedBytes", "availableBytes"] {
            assert!(
                matches!(with(field, Value::Null), Reading::Invalid(cause) if cause.contains(field))
            );
            assert!(matches!(with(field, json!(-1)), Reading::Invalid(_)));
        }
        for field in ["inodes", "inodesUsed"] {
            let reading = with(field, Value::Null);
            assert!(matches!(reading, Reading::Measured(_, it) if it.inodes_ratio().is_none()));
        }
    }
}

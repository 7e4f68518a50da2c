//! Inputs that need no more than `edit` in one namespace, or a route to a port.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::{Harm, Neighbours, resource, schedule};
use crate::{Object, Requests, eventually, post_over_tls};

const POLICIES: &str = "crd/volumepolicies.holdkeeper.dev";

/// One input. It prints as its description.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flood {
    /// Nothing, for comparison.
    None,
    /// Schedules whose templates grow ninety times when decoded.
    Templates,
    /// Policies with selectors of so many values, stored without the limit on those.
    Selectors(usize),
    /// A webhook request that grows as those templates do.
    Review,
    /// Requests to the metrics port that never end.
    Connections,
    /// Schedules whose every snapshot is refused.
    FullQuota,
    /// Ordinary policies that all start at once.
    Policies,
}

impl Flood {
    /// What the flood consists of.
    pub fn describe(self) -> String {
        match self {
            Self::None => "No flood".into(),
            Self::Templates => "4 schedules with a `velero.template` of 0.76 MiB".into(),
            Self::Selectors(values) => {
                format!("30 policies with a `NotIn` of {values} values, over 500 claims")
            }
            Self::Review => "A webhook request of 6.9 MiB".into(),
            Self::Connections => "1500 unfinished requests to the metrics port".into(),
            Self::FullQuota => "100 schedules over 100 claims, with a full quota".into(),
            Self::Policies => "40 policies that start to grow 400 claims".into(),
        }
    }

    /// The AdmissionReview that an API server sends for the creation of the StatefulSet `db`, with
    /// the JSON text `padding` as an extra field of its spec.
    pub fn padded_review(namespace: &str, padding: &str) -> String {
        let request = json!({
            "uid": "0c9a8d74-0000-4000-8000-000000000000",
            "kind": {"group": "apps", "version": "v1", "kind": "StatefulSet"},
            "resource": {"group": "apps", "version": "v1", "resource": "statefulsets"},
            "namespace": namespace, "name": "db", "operation": "CREATE",
            "userInfo": {"username": "tenant"},
            "object": {
                "apiVersion": "apps/v1", "kind": "StatefulSet",
                "metadata": {"namespace": namespace, "name": "db"},
                "spec": {"padding": "PADDING"},
            },
            "oldObject": null, "dryRun": false,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
        });
        let review = json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request,
        });
        review.to_string().replace(r#""PADDING""#, padding)
    }

    /// Runs it on a cluster of its own.
    pub fn measure(self) -> Harm {
        let claims = match self {
            Self::Selectors(_) => 500,
            Self::Policies => 400,
            Self::FullQuota => 100,
            _ => 0,
        };
        let stage = Neighbours::start(claims);
        match self {
            Self::None => stage.suffer(|| {}),
            Self::Templates => stage.suffer(|| stage.add_large_templates()),
            Self::Selectors(values) => {
                stage.lift_limit_on_selectors();
                stage.suffer(|| stage.add_long_selectors(30, values))
            }
            Self::Review => stage.suffer(|| stage.post_large_review()),
            Self::Connections => {
                stage.suffer(|| unfinished_requests(stage.holdkeeper.address(), 30))
            }
            Self::FullQuota => stage.suffer(|| stage.run_into_quota(100)),
            Self::Policies => stage.suffer(|| stage.grow_claims(40, 10)),
        }
    }
}

impl Neighbours {
    /// Adds four schedules, and waits until each is refused.
    pub fn add_large_templates(&self) {
        let template = json!({"a": vec![json!({"a": 0}); 100_000]});
        for name in ["a", "b", "c", "d"] {
            let spec = json!({"velero": {"template": template}});
            self.other.create(schedule(name, spec));
        }
        let refusals = Requests::writes().resource("backupschedules");
        let refusals = refusals.within(self.other.namespace());
        eventually("each schedule is refused", || {
            self.holdkeeper.proxy().count(refusals.clone()) >= 4
        });
    }

    /// Lets the API server store what the first release did. Returns what undoes that, as a patch
    /// of the CRD.
    pub fn lift_limit_on_selectors(&self) -> (&'static str, Value) {
        let versions = self.cluster.get(POLICIES)["spec"]["versions"].clone();
        self.cluster.update(POLICIES, |crd| {
            let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
            let selector = &mut crd.pointer_mut(spec).expect("a spec")["claimSelector"];
            selector["properties"]["matchExpressions"]["x-kubernetes-validations"] = Value::Null;
        });
        eventually("the limit is gone", || self.accepts_selector(1001));
        (POLICIES, json!({"spec": {"versions": versions}}))
    }

    /// Whether a new policy may have a selector of so many values.
    pub fn accepts_selector(&self, values: usize) -> bool {
        let namespace = self.other.namespace();
        let path = format!("/apis/holdkeeper.dev/v1alpha1/namespaces/{namespace}/volumepolicies");
        let spec = json!({"claimSelector": long_selector(values)});
        let policy = resource("VolumePolicy", "probe", spec);
        let answer = self.other.request("POST", &(path + "?dryRun=All"), &policy);
        answer.is_ok()
    }

    /// Adds the policies `p0`, `p1` and so on, which select every claim.
    pub fn add_long_selectors(&self, policies: usize, values: usize) {
        for n in 0..policies {
            let spec = json!({"claimSelector": long_selector(values)});
            let name = format!("p{n}");
            self.other.create(resource("VolumePolicy", &name, spec));
        }
    }

    /// Fills the neighbour's quota of snapshots, and starts schedules over all its claims.
    pub fn run_into_quota(&self, schedules: usize) {
        let hard = json!({"count/volumesnapshots.snapshot.storage.k8s.io": "0"});
        self.other.create(json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"},
            "spec": {"hard": hard},
        }));
        let status = json!({"hard": hard, "used": hard});
        self.other.patch_status("resourcequota/full", status);
        let spec = json!({"runOnCreate": true, "snapshots": {"allClaims": true}});
        for n in 0..schedules {
            self.other.create(schedule(&format!("s{n}"), spec.clone()));
        }
    }

    /// Adds policies that each grow some of the neighbour's claims.
    pub fn grow_claims(&self, policies: usize, claims_each: usize) {
        for n in 0..policies {
            let names = (n * claims_each..(n + 1) * claims_each).map(|n| format!("c{n}"));
            let term = json!({"key": "app", "operator": "In", "values": names.collect::<Value>()});
            let spec =
                json!({"claimSelector": {"matchExpressions": [term]}, "claims": [{"size": "2Gi"}]});
            let name = format!("p{n}");
            self.other.create(resource("VolumePolicy", &name, spec));
        }
    }

    fn post_large_review(&self) {
        let configuration = self.cluster.get("mutatingwebhookconfiguration/holdkeeper");
        let authority = BASE64.decode(configuration.text("/webhooks/0/clientConfig/caBundle"));
        let authority = authority.expect("a CA bundle");
        let items = r#"{"a":0},"#.repeat(900_000);
        let body = Flood::padded_review(self.other.namespace(), &format!("[{items}0]"));
        let address = (Ipv4Addr::LOCALHOST, self.webhook_port).into();
        let status = post_over_tls(address, &authority, "/mutate-statefulsets", body);
        assert_eq!(status, 413);
    }
}

/// A selector that has so many values, and picks every claim.
pub fn long_selector(values: usize) -> Value {
    let values: Value = (0..values).map(|n| format!("v{n}")).collect();
    json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": values}]})
}

/// Opens 1,500 connections, and sends on each a head of so many KiB that has no end.
pub fn unfinished_requests(address: SocketAddr, kib: usize) -> Vec<TcpStream> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).expect("allow many files");
    let head = format!("GET /metrics HTTP/1.1\r\nA: {}", "a".repeat(kib << 10));
    let open = |_| {
        let mut stream = TcpStream::connect(address).expect("connect");
        let _ = stream.write_all(head.as_bytes());
        stream
    };
    (0..1500).map(open).collect()
}

//! Reads and writes objects as the cluster's administrator.
//!
//! Kinds are named as for kubectl (`pvc`, `StatefulSet`, `backups.velero.io`), and objects as
//! `kind/name`.

mod discovery;
mod waits;
mod watch;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, header};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use self::discovery::Resource;
pub use self::watch::Change;
pub(crate) use self::watch::Watch;
use crate::metrics::Metrics;
use crate::object::{Manifest, Object};
use crate::transport::Transport;
use crate::wait::{eventually, note_read};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A request that the API server did not carry out.
#[derive(Debug)]
pub struct Refusal {
    /// The HTTP status, or 0 if no answer came.
    pub code: u16,
    /// The server's explanation.
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

/// A client with a default namespace. It bypasses the fault proxy.
#[derive(Clone)]
pub struct Api {
    pub(crate) transport: Arc<Transport>,
    token: Arc<str>,
    resources: Arc<Mutex<Vec<Resource>>>,
    /// Empty for all namespaces.
    namespace: String,
}

impl Api {
    pub(crate) fn new(transport: Transport, token: &str) -> Self {
        Self {
            transport: Arc::new(transport),
            token: token.into(),
            resources: Arc::default(),
            namespace: "default".into(),
        }
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    /// The namespace of objects that name none.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The same client in another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self.clone()
        }
    }

    /// The same client, listing across all namespaces.
    pub fn everywhere(&self) -> Self {
        self.within("")
    }

    /// Creates a namespace, and returns a client for it.
    #[track_caller]
    pub fn add_namespace(&self, name: &str) -> Self {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.within(name)
    }

    /// Applies each document server-side, taking over conflicting fields. Returns the last one as stored.
    #[track_caller]
    pub fn apply(&self, manifest: impl Manifest) -> Value {
        done("apply", self.try_apply(manifest))
    }

    /// [`Self::apply`], for a manifest that may be refused.
    pub fn try_apply(&self, manifest: impl Manifest) -> Result<Value, Refusal> {
        manifest
            .documents()
            .iter()
            .try_fold(Value::Null, |_, object| {
                let path = format!("{}?fieldManager=e2e&force=true", self.path_of(object));
                self.send(Method::PATCH, &path, "application/apply-patch+yaml", object)
            })
    }

    /// Creates each document. Returns the last one as stored.
    #[track_caller]
    pub fn create(&self, manifest: impl Manifest) -> Value {
        done("create", self.try_create(manifest))
    }

    /// [`Self::create`], for a manifest that may be refused.
    pub fn try_create(&self, manifest: impl Manifest) -> Result<Value, Refusal> {
        manifest
            .documents()
            .iter()
            .try_fold(Value::Null, |_, object| {
                self.request(
                    "POST",
                    &format!("{}?fieldValidation=Strict", self.collection_of(object)),
                    object,
                )
            })
    }

    /// An object that must exist.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        done(object, self.read(&self.path(object)))
    }

    /// An object, if it exists.
    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        match self.read(&self.path(object)) {
            Err(Refusal { code: 404, .. }) => None,
            other => Some(done(object, other)),
        }
    }

    /// All objects of a kind, sorted by name.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The objects that match a label selector such as `app=db`.
    #[track_caller]
    pub fn select(&self, kind: &str, selector: &str) -> Vec<Value> {
        let resource = self.resource(kind);
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!(
            "{}?labelSelector={selector}",
            resource.collection(&self.namespace)
        );
        resource.items(done(kind, self.read(&path)))
    }

    /// The names of all objects of a kind, sorted.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind)
            .iter()
            .map(|object| object.name().to_owned())
            .collect()
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: impl Manifest) -> Value {
        done(object, self.try_patch(object, patch))
    }

    /// [`Self::patch`], for a patch that may be refused.
    pub fn try_patch(&self, object: &str, patch: impl Manifest) -> Result<Value, Refusal> {
        self.request(
            "PATCH",
            &format!("{}?fieldValidation=Strict", self.path(object)),
            &patch.document(),
        )
    }

    /// Merges `status` into the object's status, through the subresource if its kind has one.
    #[track_caller]
    pub fn patch_status(&self, object: &str, status: impl Manifest) -> Value {
        let path = self.path(object) + self.resource(split(object).0).status_suffix();
        done(
            object,
            self.request("PATCH", &path, &json!({"status": status.document()})),
        )
    }

    /// Sets an annotation.
    #[track_caller]
    pub fn annotate(&self, object: &str, key: &str, value: &str) -> Value {
        self.patch(object, json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Reads, edits and replaces an object, again if someone else wrote in between.
    #[track_caller]
    pub fn update(&self, object: &str, mut edit: impl FnMut(&mut Value)) -> Value {
        let result = eventually(&format!("{object} is updated without a conflict"), || {
            let mut current = self.get(object);
            edit(&mut current);
            match self.request("PUT", &self.path(object), &current) {
                Err(conflict @ Refusal { code: 409, .. }) => Err(conflict),
                other => Ok(other),
            }
        });
        done(object, result)
    }

    /// Asks for an object's deletion. Finalizers may keep it for a while: see [`Self::wait_gone`].
    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.delete_with(object, json!({}));
    }

    /// [`Self::delete`] with DeleteOptions, such as `{"propagationPolicy": "Orphan"}`.
    #[track_caller]
    pub fn delete_with(&self, object: &str, options: impl Manifest) {
        done(
            object,
            self.request("DELETE", &self.path(object), &options.document()),
        );
    }

    /// The Events about an object, in their `events.k8s.io/v1` form (`reason`, `type`, `note`).
    #[track_caller]
    pub fn events(&self, object: &str) -> Vec<Value> {
        let (kind, name) = split(object);
        let resource = self.resource(kind);
        let namespace = if resource.namespaced {
            &self.namespace
        } else {
            ""
        };
        let events = self.resource("events.events.k8s.io");
        let path = format!(
            "{}?fieldSelector=regarding.kind={},regarding.name={name}",
            events.collection(namespace),
            resource.kind
        );
        events.items(done(object, self.read(&path)))
    }

    /// The API server's own metrics.
    #[track_caller]
    pub fn api_server_metrics(&self) -> Metrics {
        let body = done(
            "/metrics",
            self.exchange(self.head(Method::GET, "/metrics"), Bytes::new()),
        );
        Metrics {
            text: String::from_utf8_lossy(&body).into_owned(),
        }
    }

    /// Any other request. A `null` body sends none, and `PATCH` is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let content_type = if method == "PATCH" { MERGE_PATCH } else { JSON };
        self.send(
            method.parse().expect("an HTTP method"),
            path,
            content_type,
            body,
        )
    }

    /// An object in protobuf, in its envelope.
    #[track_caller]
    pub fn get_protobuf(&self, object: &str) -> Bytes {
        let head = self.head(Method::GET, &self.path(object));
        let head = head.header(header::ACCEPT, "application/vnd.kubernetes.protobuf");
        self.exchange(head, Bytes::new())
            .expect("the object exists")
    }

    /// The URL path of `kind/name`.
    #[track_caller]
    pub fn path(&self, object: &str) -> String {
        let (kind, name) = split(object);
        format!("{}/{name}", self.resource(kind).collection(&self.namespace))
    }

    /// The URL path of an object that has `apiVersion`, `kind` and a name.
    pub(crate) fn path_of(&self, object: &Value) -> String {
        format!("{}/{}", self.collection_of(object), object.name())
    }

    pub(crate) fn collection_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(&self.namespace);
        self.resource_of(object).collection(namespace)
    }

    fn read(&self, path: &str) -> Result<Value, Refusal> {
        let result = self.exchange(self.head(Method::GET, path), Bytes::new());
        note_read(
            path,
            &result.as_ref().map_or_else(
                |refusal| json!({"error": refusal.message}).to_string().into(),
                Bytes::clone,
            ),
        );
        result.map(|body| parse(&body))
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, Refusal> {
        let body = if body.is_null() {
            Bytes::new()
        } else {
            body.to_string().into()
        };
        self.exchange(
            self.head(method, path)
                .header(header::CONTENT_TYPE, content_type),
            body,
        )
        .map(|body| parse(&body))
    }

    fn head(&self, method: Method, path: &str) -> http::request::Builder {
        http::Request::builder()
            .method(method)
            .uri(path)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .header(header::USER_AGENT, "e2e")
    }

    fn exchange(&self, head: http::request::Builder, body: Bytes) -> Result<Bytes, Refusal> {
        let request = head.body(body).expect("a well-formed path");
        match self.transport.fetch_blocking(request) {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((status, body)) => {
                let message = parse(&body)["message"].as_str().map_or_else(
                    || String::from_utf8_lossy(&body).into_owned(),
                    str::to_owned,
                );
                Err(Refusal {
                    code: status.as_u16(),
                    message,
                })
            }
            Err(error) => Err(Refusal {
                code: 0,
                message: error.to_string(),
            }),
        }
    }
}

/// A body as JSON; `null` for the few that are plain text.
fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_default()
}

#[track_caller]
fn split(object: &str) -> (&str, &str) {
    match object.split_once('/') {
        Some(parts) => parts,
        None => panic!("name an object as kind/name, not {object:?}"),
    }
}

#[track_caller]
fn done<T>(what: &str, result: Result<T, Refusal>) -> T {
    match result {
        Ok(value) => value,
        Err(refusal) => panic!("{what}: {refusal}"),
    }
}

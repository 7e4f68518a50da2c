//! What a request means to Kubernetes, and how a scenario picks requests.

use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use serde_json::Value;

use crate::cluster::CONTROLLER_NAMESPACE;
use crate::object::Object;

const VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

/// A request that reached the proxy.
#[derive(Clone)]
pub struct Request {
    /// When it arrived.
    pub at: Instant,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: &'static str,
    /// The API group; empty for the core group.
    pub group: String,
    /// The plural, such as `pods`; empty for discovery.
    pub resource: String,
    /// Such as `status` or `eviction`, or empty.
    pub subresource: String,
    /// Empty if cluster-wide.
    pub namespace: String,
    /// The object's name, also for a create.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// Whether it asked for a server-side dry run.
    pub dry_run: bool,
    /// The status that the API server or a fault answered with, once there is one. A lost reply has one too.
    pub status: Option<u16>,
    body: Bytes,
}

impl Request {
    pub(super) fn parse(head: &Parts, body: Bytes) -> Self {
        let query = |key: &str| {
            form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes())
                .find(|(name, _)| name == key)
                .map(|(_, value)| value)
        };
        let segments: Vec<_> = head
            .uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => ("", [].as_slice()),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..]
                if !matches!(rest, [] | ["status" | "finalize"]) =>
            {
                (*namespace, rest)
            }
            _ => ("", rest),
        };
        let [resource, mut name, subresource] = [0, 1, 2].map(|index| {
            rest.get(index)
                .map_or_else(String::new, |&part| part.to_owned())
        });
        let verb = match head.method.as_str() {
            "POST" => "create",
            "PUT" => "update",
            "PATCH" => "patch",
            "DELETE" => "delete",
            _ if query("watch").is_some_and(|value| value == "true" || value == "1") => "watch",
            _ if name.is_empty() && !resource.is_empty() => "list",
            _ => "get",
        };
        let json = || serde_json::from_slice::<Value>(&body).unwrap_or_default();
        if name.is_empty() {
            name = match query("fieldSelector") {
                Some(selector) => selector
                    .split(',')
                    .find_map(|term| term.strip_prefix("metadata.name="))
                    .unwrap_or("")
                    .to_owned(),
                None => json().name().to_owned(),
            };
        }
        // A delete and an eviction carry their options in the body.
        let dry_run = query("dryRun").is_some()
            || (verb == "delete" && !json().items("/dryRun").is_empty())
            || (subresource == "eviction" && !json().items("/deleteOptions/dryRun").is_empty());
        Self {
            at: Instant::now(),
            verb,
            group: group.to_owned(),
            resource,
            subresource,
            namespace: namespace.to_owned(),
            name,
            uri: head.uri.to_string(),
            dry_run,
            status: None,
            body,
        }
    }

    /// The body as JSON, or `null`.
    pub fn body(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether the answer was a success.
    pub fn succeeded(&self) -> bool {
        self.status
            .is_some_and(|status| (200..300).contains(&status))
    }

    pub(super) fn mutates(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
    }

    pub(super) fn is_election(&self) -> bool {
        self.resource == "leases"
            && self.namespace == CONTROLLER_NAMESPACE
            && self.name == "holdkeeper"
    }

    fn is_write(&self) -> bool {
        let stores_nothing = self.resource.ends_with("reviews") || self.subresource == "token";
        self.mutates()
            && !self.dry_run
            && !self.is_election()
            && self.resource != "events"
            && !stores_nothing
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self
            .status
            .map_or_else(|| "no answer".to_owned(), |status| status.to_string());
        let created = if self.verb == "create" {
            self.name.as_str()
        } else {
            ""
        };
        write!(f, "{} {} {created}→ {status}", self.verb, self.uri)
    }
}

#[derive(Clone, Debug)]
enum Filter {
    Write,
    Mutation,
    Election,
    NotElection,
    NotWatch,
    Verb(String),
    Resource(String),
    Subresource(String),
    Name(String),
    Namespace(String),
}

/// Picks requests: `Requests::writes().resource("pods").times(1)`.
#[derive(Clone, Debug)]
pub struct Requests {
    filters: Vec<Filter>,
    pub(super) skip: usize,
    pub(super) times: usize,
}

impl Requests {
    /// Every request.
    pub fn all() -> Self {
        Self {
            filters: Vec::new(),
            skip: 0,
            times: usize::MAX,
        }
    }

    /// Requests that change the cluster, except for Events, dry runs and the election's Lease.
    pub fn writes() -> Self {
        Self::all().and(Filter::Write)
    }

    /// [`Self::writes`], and Events and dry runs too.
    pub fn mutations() -> Self {
        Self::all().and(Filter::Mutation).except_election()
    }

    /// Requests for the election's Lease.
    pub fn election() -> Self {
        Self::all().and(Filter::Election)
    }

    /// Requests with a verb, on a resource: `Requests::to("list", "nodes")`.
    pub fn to(verb: &str, resource: &str) -> Self {
        Self::all().verb(verb).resource(resource)
    }

    /// Only this verb.
    #[track_caller]
    pub fn verb(self, verb: &str) -> Self {
        assert!(VERBS.contains(&verb), "{verb:?} is not one of {VERBS:?}");
        self.and(Filter::Verb(verb.to_owned()))
    }

    /// Only this resource, by its plural, with any subresource.
    #[track_caller]
    pub fn resource(self, plural: &str) -> Self {
        // A kind or a short name would match nothing, and a check for no requests could not fail.
        assert!(
            plural.ends_with('s') && plural.bytes().all(|byte| byte.is_ascii_lowercase()),
            "{plural:?} is not a plural such as pods"
        );
        self.and(Filter::Resource(plural.to_owned()))
    }

    /// Only this subresource; `""` is the object itself.
    pub fn subresource(self, name: &str) -> Self {
        self.and(Filter::Subresource(name.to_owned()))
    }

    /// Only the object with this name.
    pub fn named(self, name: &str) -> Self {
        self.and(Filter::Name(name.to_owned()))
    }

    /// Only objects in this namespace.
    pub fn within(self, namespace: &str) -> Self {
        self.and(Filter::Namespace(namespace.to_owned()))
    }

    /// Spares the election's Lease.
    pub fn except_election(self) -> Self {
        self.and(Filter::NotElection)
    }

    /// Spares watches.
    pub fn except_watches(self) -> Self {
        self.and(Filter::NotWatch)
    }

    /// Makes a fault strike only the first `count` matches.
    pub fn times(self, count: usize) -> Self {
        Self {
            times: count,
            ..self
        }
    }

    /// Makes a fault strike only the `n`th match from now, counting from 1.
    pub fn nth(self, n: usize) -> Self {
        Self {
            skip: n.checked_sub(1).expect("matches count from 1"),
            times: 1,
            ..self
        }
    }

    fn and(mut self, filter: Filter) -> Self {
        self.filters.push(filter);
        self
    }

    pub(super) fn matches(&self, request: &Request) -> bool {
        self.filters.iter().all(|filter| match filter {
            Filter::Write => request.is_write(),
            Filter::Mutation => request.mutates(),
            Filter::Election => request.is_election(),
            Filter::NotElection => !request.is_election(),
            Filter::NotWatch => request.verb != "watch",
            Filter::Verb(verb) => request.verb == verb,
            Filter::Resource(plural) => request.resource == *plural,
            Filter::Subresource(name) => request.subresource == *name,
            Filter::Name(name) => request.name == *name,
            Filter::Namespace(name) => request.namespace == *name,
        })
    }
}

//! `holdkeeper explain`.

mod chain;
mod subject;

use anyhow::bail;
use holdkeeper_api::k8s::{Claim, Node};
use holdkeeper_api::updates::handshake::Handshake;
use holdkeeper_api::{Key, Kind, ObjectRef, Scope, Text, View};
use holdkeeper_runtime::{ClusterArgs, OutputArgs, Query, Reader};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use self::chain::Link;
use super::activity::relative;
use super::cluster_state::{ClusterState, LeaseState, unless_forbidden};
use super::screen::{DIMMED, Screen, Show};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The object, such as node/a, pvc/data-db-0, sts/db or backupschedule/nightly
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's name, if it is not joined to its kind
    name: Option<String>,
    /// The object's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    root: Link,
    /// Why the explanation may be incomplete.
    caveats: Vec<String>,
    #[serde(skip)]
    now: Timestamp,
}

pub async fn read(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<Explanation> {
    let (kind, name) = subject::parse(&options.object, options.name.as_deref())?;
    let reader = cluster.connect().await?;
    let namespace = options
        .namespace
        .as_deref()
        .map_or(reader.default_namespace(), str::trim);
    let key = match kind.scope {
        Scope::Namespaced => Key::new(namespace, name),
        Scope::Cluster => Key::cluster(name),
    };
    let state = ClusterState::read(&reader, namespace).await?;
    match unless_forbidden(reader.get_as::<IgnoredAny>(&kind, &key).await)? {
        // A StatefulSet that is being re-created may not exist now, but it has waits.
        Some(None)
            if !state
                .waits()
                .any(|(_, wait)| wait.subject == kind.object(&key)) =>
        {
            bail!(not_found(&kind, &key));
        }
        None if state.statuses().next().is_none() => {
            bail!(
                "you may read neither {} nor any of Holdkeeper's resources there",
                kind.object(&key)
            );
        }
        _ => {}
    }

    let mut explanation = Explanation::of(&kind.object(&key), &state);
    if kind == Claim::KIND {
        let coverage = holdkeeper_backups::describe_coverage(&key, &reader).await;
        explanation.root.facts.extend(coverage);
    }
    if kind == Node::KIND
        && let Some(node) = unless_forbidden(reader.get::<Node>(&key).await)?.flatten()
    {
        let Link { facts, waits, .. } = &mut explanation.root;
        let request = Handshake::of(&node).requested;
        facts.extend(request.map(|token| format!("asks for an update, with the token {token}")));
        if waits.is_empty() || !node.is_ready() {
            facts.extend(last_event(&reader, &node, state.now).await?);
        }
    }
    Ok(explanation)
}

fn not_found(kind: &Kind, Key { namespace, name }: &Key) -> String {
    match kind.scope {
        Scope::Cluster => format!("there is no {} {name}", kind.name),
        Scope::Namespaced => format!(
            "there is no {} {name} in the namespace {namespace}; choose another with -n",
            kind.name
        ),
    }
}

/// The Lease lists only a few waits, so a node's last Event may be the only trace of one.
async fn last_event(
    reader: &Reader,
    node: &Node,
    now: Timestamp,
) -> anyhow::Result<Option<String>> {
    let query = Query::in_namespace("default")
        .with_field("regarding.uid", &node.meta.uid.to_string())
        .with_field("reportingController", "holdkeeper.dev/holdkeeper");
    let events = unless_forbidden(reader.list_as::<NodeEvent>(&NodeEvent::KIND, &query).await)?;
    let latest = events.into_iter().flatten().max_by_key(|event| event.time);
    Ok(latest.map(|event| {
        let when = relative(event.time, now);
        format!(
            "Holdkeeper's last Event, {when}: {}: {}",
            event.reason, event.note
        )
    }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeEvent {
    #[serde(rename = "eventTime")]
    time: Timestamp,
    reason: Text,
    note: String,
}

impl NodeEvent {
    const KIND: Kind = Kind::namespaced("events.k8s.io", &["v1"], "Event", "events");
}

impl Explanation {
    fn of(subject: &ObjectRef, state: &ClusterState) -> Self {
        let root = Link::follow(subject, state);
        let objects = root.objects();
        let mut caveats = Vec::new();
        if matches!(state.leadership, LeaseState::Vacant) {
            caveats.push("No replica of Holdkeeper leads, so this may be out of date.".to_owned());
        }
        // Whatever holds up a namespaced object is recorded in its own namespace.
        if objects.iter().any(|object| object.namespace.is_empty()) {
            let hidden = state.hidden.iter();
            caveats.extend(
                hidden.map(|kind| format!("You may not read all {kind}, which may say more.")),
            );
        }
        for (object, cause) in &state.unreadable {
            if object.namespace == subject.namespace {
                caveats.push(format!("{object} cannot be decoded: {cause}"));
            }
        }
        for status in state.statuses() {
            let owner = &status.owner;
            if status.is_outdated() && objects.contains(&owner) {
                caveats.push(format!(
                    "Holdkeeper has not reported on the latest spec of {owner}."
                ));
            }
            let may_concern =
                owner == subject || (root.waits.is_empty() && owner.namespace == subject.namespace);
            if let Some(omitted) = status.standing.omitted_waits.filter(|_| may_concern) {
                caveats.push(format!(
                    "{owner} has {omitted} more waits than it lists, and none more severe."
                ));
            }
        }
        Self {
            root,
            caveats,
            now: state.now,
        }
    }
}

impl Show for Explanation {
    fn show(&self, screen: &mut Screen) {
        self.root.show(screen, self.now);
        for caveat in &self.caveats {
            screen.line(0, DIMMED, caveat);
        }
    }
}

#[cfg(test)]
mod tests;

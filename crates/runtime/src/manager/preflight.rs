//! Checks at start-up for the usual mistakes of an installation, and gives each a one-line error.

use anyhow::{anyhow, bail};
use holdkeeper_api::{Key, Kind, Scope, View};
use serde::de::IgnoredAny;

use crate::{Error, FlagSource, Lease, Reader};

/// Any name will do: the answer tells a missing object from a missing kind.
const NAME: &str = "holdkeeper";
const NAMESPACE: Kind = Kind::cluster("", &["v1"], "Namespace", "namespaces");

pub(super) async fn check(reader: &Reader, own_kinds: &[Kind]) -> anyhow::Result<()> {
    let namespace = reader.own_namespace();
    for kind in [FlagSource::KIND, Lease::KIND] {
        if let Err(error) = look_for(reader, &kind).await {
            return Err(explain(
                reader,
                &error,
                &format!("grant it in the namespace {namespace}, or pass --controller-namespace"),
            ));
        }
    }
    // Under our own RBAC this is forbidden, but then the namespace exists: our Role is in it.
    if let Ok(None) = reader
        .get_as::<IgnoredAny>(&NAMESPACE, &Key::cluster(namespace))
        .await
    {
        bail!(
            "the namespace {namespace} does not exist; create it, or pass --controller-namespace"
        );
    }
    let mut missing = Vec::new();
    for kind in own_kinds {
        match look_for(reader, kind).await {
            Err(error) if error.is_kind_missing() => missing.push(kind.to_string()),
            // Anything else stalls one controller at most, which reports it.
            _ => {}
        }
    }
    if !missing.is_empty() {
        bail!(
            "CRDs are missing ({}); install them with `holdkeeper crds | kubectl apply --server-side -f -`",
            missing.join(", ")
        );
    }
    Ok(())
}

async fn look_for(reader: &Reader, kind: &Kind) -> Result<(), Error> {
    let key = match kind.scope {
        Scope::Namespaced => Key::new(reader.own_namespace(), NAME),
        Scope::Cluster => Key::cluster(NAME),
    };
    match reader.get_as::<IgnoredAny>(kind, &key).await {
        // The server is reachable. The watches retry until it recovers.
        Err(error) if matches!(error.code(), Some(429 | 500..)) => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn explain(reader: &Reader, error: &Error, if_forbidden: &str) -> anyhow::Error {
    let server = &reader.transport().config.cluster_url;
    match error {
        Error::Unanswered(cause) => anyhow!(
            "cannot reach the API server at {server} ({cause}); check that it is up, and the kubeconfig and context"
        ),
        _ if error.code() == Some(403) => anyhow!("{error}; {if_forbidden}"),
        _ => anyhow!(
            "the server at {server} refuses us ({error}); check the kubeconfig's server and credentials"
        ),
    }
}

//! A real PostgreSQL in a pod, and a client that reaches it from outside the cluster.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_postgres::{Client, Config, NoTls, Row};

use crate::api::Api;
use crate::fixtures;
use crate::object::Object;
use crate::transport::{Error, RUNTIME};
use crate::wait::eventually;

/// After this a statement counts as unanswered, though it may still take effect.
const PATIENCE: Duration = Duration::from_secs(20);

/// A StatefulSet of PostgreSQL servers that know nothing of one another. Each has the claim `data`,
/// of 1Gi and the StorageClass `class`.
pub fn postgres(name: &str, replicas: u32, class: &str) -> Value {
    let claim = fixtures::claim("data", "1Gi").with(json!({"spec": {"storageClassName": class}}));
    let pod = json!({
        // A change of group on every mount would loosen the data folder's mode, which PostgreSQL refuses.
        "securityContext": {"fsGroup": 999, "fsGroupChangePolicy": "OnRootMismatch"},
        "containers": [{
            "name": "postgres",
            "image": "localhost/postgres:lab",
            "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 3, "timeoutSeconds": 10},
            "volumeMounts": [
                {"name": "data", "mountPath": "/data"},
                {"name": "programs", "mountPath": "/usr", "readOnly": true},
            ],
        }],
        "volumes": [{"name": "programs", "hostPath": {"path": "/usr"}}],
    });
    fixtures::stateful_set(name, replicas, &[])
        .with(json!({"spec": {"template": {"spec": pod}, "volumeClaimTemplates": [claim]}}))
}

/// Where a PostgreSQL is found.
#[derive(Clone)]
pub struct Database {
    api: Api,
    pod: String,
    pinned: Option<String>,
}

impl Database {
    /// The one in whichever pod has this name.
    pub fn in_pod(api: &Api, pod: &str) -> Self {
        Self {
            api: api.clone(),
            pod: format!("pod/{pod}"),
            pinned: None,
        }
    }

    /// The one in the present pod, even after Kubernetes has replaced that.
    #[track_caller]
    pub fn pinned(&self) -> Self {
        Self {
            pinned: Some(eventually("the pod has an address", || self.address())),
            ..self.clone()
        }
    }

    /// Runs a statement, as soon as the server answers.
    #[track_caller]
    pub fn query(&self, statement: &str) -> Vec<Row> {
        eventually(&format!("{} answers {statement:?}", self.pod), || {
            self.try_query(statement)
        })
    }

    /// Runs a statement if the server answers now.
    pub fn try_query(&self, statement: &str) -> Result<Vec<Row>, Error> {
        self.connect()?.query(statement)
    }

    pub(super) fn connect(&self) -> Result<Connection, Error> {
        let mut config = Config::new();
        config.host(self.address()?).user("postgres");
        // An address that has gone swallows the attempt, which would delay finding the next pod.
        config.connect_timeout(Duration::from_secs(3));
        let (client, connection) = patiently(config.connect(NoTls))?;
        RUNTIME.spawn(connection);
        Ok(Connection(client))
    }

    fn address(&self) -> Result<String, Error> {
        if let Some(address) = &self.pinned {
            return Ok(address.clone());
        }
        let pod = self.api.find(&self.pod).ok_or("there is no such pod")?;
        let address = pod.text("/status/podIP");
        // A pod that has stopped may still show an address that another has been given.
        if address.is_empty() || !pod.is("Ready") {
            return Err("the pod is not ready".into());
        }
        Ok(address.to_owned())
    }
}

pub(super) struct Connection(Client);

impl Connection {
    pub(super) fn query(&self, statement: &str) -> Result<Vec<Row>, Error> {
        patiently(self.0.query_typed(statement, &[]))
    }
}

fn patiently<T>(call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
    let answer = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, call).await })?;
    answer.map_err(|error| format!("{error:?}").into())
}

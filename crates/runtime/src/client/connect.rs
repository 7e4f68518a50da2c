//! Finding the cluster, as kubectl does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use http::{HeaderValue, header};
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Client, Limiter, Reader, Transport};

const DEFAULT_NAMESPACE: &str = "holdkeeper-system";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// Which cluster to talk to, and where Holdkeeper lives in it.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster access")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Where Holdkeeper's ConfigMap, Lease and records live [default: the pod's own namespace, else holdkeeper-system]
    #[arg(long, global = true, value_name = "NS")]
    controller_namespace: Option<String>,
}

impl ClusterArgs {
    /// A client for a subcommand. It needs no Lease to write.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let limiter = Limiter::new(200, 400);
        Ok(Client::new(Reader::new(
            self.transport().await?,
            limiter,
            Duration::from_secs(30),
        )))
    }

    pub(crate) async fn transport(&self) -> anyhow::Result<Arc<Transport>> {
        let mut config = self.config().await?;
        // kube would retry a refused eviction for minutes, and repeat a create that got a 504.
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("holdkeeper/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));

        let namespace = self
            .controller_namespace
            .clone()
            .or_else(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok());
        let namespace = namespace
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty());
        Transport::new(config, namespace.unwrap_or(DEFAULT_NAMESPACE).into()).map_err(|error| {
            anyhow!("cannot use the kubeconfig's credentials ({error}); check them with kubectl")
        })
    }

    async fn config(&self) -> anyhow::Result<kube::Config> {
        const REMEDY: &str = "pass --kubeconfig, set KUBECONFIG, or run in a pod";
        let named = self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let read = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let kubeconfig = match read {
            Ok(kubeconfig) => kubeconfig,
            // If the user named a kubeconfig or a context, never fall back to the pod's cluster.
            Err(
                kube::config::KubeconfigError::ReadConfig(..)
                | kube::config::KubeconfigError::FindPath,
            ) if !named && self.kubeconfig.is_none() => {
                return kube::Config::incluster()
                    .map_err(|_| anyhow!("no kubeconfig found; {REMEDY}"));
            }
            // The parser's own message quotes the file, which may hold tokens.
            Err(kube::config::KubeconfigError::Parse(_)) => {
                anyhow::bail!("the kubeconfig is not valid; check it with `kubectl config view`")
            }
            Err(error) => anyhow::bail!("{error}; {REMEDY}"),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        kube::Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .map_err(|error| anyhow!("{error}; choose a context with --context"))
            .context("cannot use the kubeconfig")
    }
}

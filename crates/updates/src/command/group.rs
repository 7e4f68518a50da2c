//! What the subcommands about one NodeUpdateGroup share.

use std::io::{self, Write as _};
use std::time::Duration;

use anyhow::Context as _;
use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::{FlagValue, Flags, Key};
use holdkeeper_runtime::prometheus::{URL, Url};
use holdkeeper_runtime::{Client, FlagSource, OutputArgs, SHARED_FLAGS};
use jiff::Timestamp;

use crate::flags::FLAGS;
use crate::gates::{Probe, Prober, Reading, Readings};

#[derive(clap::Args)]
#[group(skip)]
pub struct GroupArg {
    /// The NodeUpdateGroup
    group: String,
}

impl GroupArg {
    pub async fn read(&self, client: &Client) -> anyhow::Result<UpdateGroup> {
        // As `kubectl get -o name` prints it.
        let name = self.group.trim().rsplit('/').next().unwrap_or_default();
        let group = client.get(&Key::cluster(name.to_lowercase())).await?;
        group.with_context(|| {
            format!("there is no NodeUpdateGroup {name:?}; see `kubectl get nodeupdategroups`")
        })
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct GateArgs {
    /// Where Prometheus is from here, such as a port-forward [default: the flag prometheus.url]
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
}

impl GateArgs {
    /// Measures once each of the group's gates that is not about pods.
    pub async fn measure(
        &self,
        group: &UpdateGroup,
        flags: &Flags,
        client: &Client,
    ) -> anyhow::Result<Readings> {
        // Parsed here, since clap's error would repeat a password in the URL.
        let url = match &self.prometheus_url {
            Some(text) => Some(
                Url::parse(text.trim()).map_err(|why| anyhow::anyhow!("--prometheus-url {why}"))?,
            ),
            None => flags.get(&URL).ok().flatten(),
        };
        let prober = Prober::new((**client).clone());
        let mut readings = Readings::default();
        for probe in group.spec.gates.iter().filter_map(Probe::of) {
            let requested_at = Timestamp::now();
            let measurement = prober.measure(&probe, url.as_ref()).await;
            readings.insert(
                probe,
                Reading::after(None, measurement, requested_at, Duration::MAX),
            );
        }
        Ok(readings)
    }
}

pub async fn read_flags(client: &Client) -> anyhow::Result<Flags> {
    let flags = FlagSource::read(client, &[SHARED_FLAGS, FLAGS].concat()).await;
    flags.context("cannot read Holdkeeper's flags")
}

/// Prints lines that hold text from the cluster.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    (lines.into_iter()).try_for_each(|line| writeln!(out, "{}", OutputArgs::plain_line(&line)))
}

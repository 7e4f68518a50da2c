//! `holdkeeper run`.

use holdkeeper_runtime::{ClusterArgs, LogFormat, Logging, Manager, Settings, listen};
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use crate::{areas, http};

#[derive(clap::Args)]
pub struct Options {
    /// Where to serve /metrics, /healthz and /readyz; `:PORT` means every interface
    #[arg(long, default_value = ":8080", value_name = "ADDR")]
    listen: String,
    /// How to write log lines
    #[arg(
        long,
        value_enum,
        default_value_t,
        ignore_case = true,
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    #[command(flatten)]
    areas: areas::Options,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(cluster: &ClusterArgs, options: Options) -> anyhow::Result<()> {
    let mut stop = Box::pin(stop_signal()?);
    let logging = Logging::init(options.log_format)?;
    let mut manager = Manager::new(cluster, options.settings).await?;
    let listener = listen("--listen", &options.listen).await?;
    manager.show_address(listener.local_addr()?);
    areas::install(&mut manager, options.areas).await?;
    tokio::select! {
        checked = manager.check_cluster() => checked?,
        () = &mut stop => return Ok(()),
    }

    info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let server = http::serve(listener, manager.monitor());
    // The server runs until the manager has shut down, so that probes succeed during shutdown.
    tokio::select! {
        outcome = manager.run(logging, stop) => outcome,
        never = server => match never {},
    }
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

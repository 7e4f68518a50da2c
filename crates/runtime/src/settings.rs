//! The timings and limits of a running process.

use std::time::Duration;

use holdkeeper_api::TimeSpan;

/// Timings and limits. Unlike flags, they hold for the life of the process.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Timings and limits")]
pub struct Settings {
    /// How long a standby waits after the last renewal that it saw
    #[arg(long = "leader-elect-lease-duration", default_value = "15s", value_parser = duration, value_name = "DURATION")]
    pub(crate) lease_duration: Duration,
    /// How long the leader goes on without a renewal
    #[arg(long = "leader-elect-renew-deadline", default_value = "10s", value_parser = duration, value_name = "DURATION")]
    pub(crate) renew_deadline: Duration,
    /// How often the Lease is renewed or tried for
    #[arg(long = "leader-elect-retry-period", default_value = "2s", value_parser = duration, value_name = "DURATION")]
    pub(crate) retry_period: Duration,
    /// The deadline of one request, or of one page or pause in a list
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    pub(crate) request_timeout: Duration,
    /// The longest life of a watch's connection, hung or not
    #[arg(long, default_value = "75s", value_parser = duration, value_name = "DURATION")]
    pub(crate) watch_timeout: Duration,
    /// The deadline of one reconcile
    #[arg(long, default_value = "2m", value_parser = duration, value_name = "DURATION")]
    pub(crate) reconcile_timeout: Duration,
    /// How long steps in flight get to finish after SIGTERM
    #[arg(long, default_value = "25s", value_parser = duration, value_name = "DURATION")]
    pub(crate) shutdown_timeout: Duration,
    /// The longest pause between looks for a kind that is missing or forbidden
    #[arg(long, default_value = "12s", value_parser = duration, value_name = "DURATION")]
    pub(crate) missing_kind_retry: Duration,
    /// The longest pause before failed work is retried
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    pub(crate) max_backoff: Duration,
    /// Requests a second that each controller may make
    #[arg(long = "kube-api-qps", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    pub(crate) qps: u32,
    /// Requests that each controller may make at once after a quiet spell
    #[arg(long = "kube-api-burst", default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    pub(crate) burst: u32,
}

impl Settings {
    /// Refuses timings under which two replicas could lead at once, or none for long.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.lease_duration > self.renew_deadline,
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline"
        );
        anyhow::ensure!(
            self.renew_deadline > self.retry_period,
            "--leader-elect-renew-deadline must be longer than --leader-elect-retry-period"
        );
        Ok(())
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let TimeSpan(duration) =
        TimeSpan::try_from(text.to_owned()).map_err(|error| error.to_string())?;
    if (Duration::from_millis(1)..=Duration::from_hours(24)).contains(&duration) {
        Ok(duration)
    } else {
        Err("must be between 1ms and 24h".to_owned())
    }
}

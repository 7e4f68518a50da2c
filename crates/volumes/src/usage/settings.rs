//! The flags of growth by usage, read together.

use std::time::Duration;

use holdkeeper_api::{Flags, Key, Reason, TimeSpan, Wait, k8s};
use holdkeeper_runtime::FlagSource;
use holdkeeper_runtime::outbound::Limits;
use holdkeeper_runtime::prometheus::{self, Matchers, Url};

use crate::flags::{self, UsageSource};
use crate::reasons;

/// The summary of a node with 250 pods has about 1 MiB, as has the answer for one batch of claims.
const MAX_BODY: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub source: Source,
    pub timing: Timing,
}

#[derive(Clone, Debug)]
pub enum Source {
    Kubelet {
        insecure_tls: bool,
    },
    Prometheus {
        url: Url,
        matchers: Option<Matchers>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub interval: TimeSpan,
    pub max_age: TimeSpan,
    pub forecast_window: TimeSpan,
    pub stall_after: TimeSpan,
}

impl Settings {
    /// Fails if nothing can be sampled. The wait's subject is the ConfigMap in `namespace`.
    pub fn read(flags: &Flags, namespace: &str) -> Result<Self, Wait> {
        let wait = |reason: Reason, message: &str| {
            let config_map = k8s::CONFIG_MAP.object(&Key::new(namespace, FlagSource::NAME));
            reason.wait(config_map, message)
        };
        let off = |message| wait(reasons::USAGE_SOURCE_OFF, message);
        let source = match flags.get(&flags::USAGE_SOURCE)? {
            None => return Err(off("autoGrow needs usage, and volumes.usage-source is off")),
            Some(UsageSource::Kubelet) => Source::Kubelet {
                insecure_tls: flags.get(&flags::KUBELET_INSECURE_TLS)?,
            },
            Some(UsageSource::Prometheus) => Source::Prometheus {
                url: (flags.get(&prometheus::URL)?)
                    .ok_or_else(|| off("autoGrow needs usage, and prometheus.url is unset"))?,
                matchers: flags.get(&prometheus::MATCHERS)?,
            },
        };
        let timing = Timing {
            interval: flags.get(&flags::USAGE_INTERVAL)?,
            max_age: flags.get(&flags::USAGE_MAX_AGE)?,
            forecast_window: flags.get(&flags::FORECAST_WINDOW)?,
            stall_after: flags.get(&flags::STALL_AFTER)?,
        };
        if timing.max_age <= timing.interval {
            let message = "volumes.usage-max-age must be longer than volumes.usage-interval";
            return Err(wait(Reason::FLAG_REFUSED, message));
        }
        Ok(Self { source, timing })
    }
}

impl Timing {
    /// What one request to a kubelet or to Prometheus may cost.
    pub fn limits(&self) -> Limits {
        let deadline = (self.interval.0).clamp(Duration::from_secs(2), Duration::from_secs(10));
        Limits::new(deadline, MAX_BODY)
    }
}

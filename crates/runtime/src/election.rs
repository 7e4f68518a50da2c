//! Leader election on a Lease, by client-go's rules.
//!
//! Every write is conditional. A standby measures expiry on its own clock, from when it last saw
//! the record change, so clocks need not agree. The leader gives up at the renew deadline, which
//! is before any standby may start.

mod lease;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use holdkeeper_api::{Key, Text, View};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use self::lease::Lease;
pub(crate) use self::lease::NAME as LEASE_NAME;
use self::lease::{Expiry, claim_manifest, release_patch};
use crate::shared::SharedState;
use crate::{Client, Error, Settings, Write};

pub(crate) struct Elector {
    client: Client,
    identity: Text,
    shared: SharedState,
}

/// A Lease that we hold, and the time at which we must stop unless we renew it.
struct Term {
    lease: Lease,
    until: Instant,
}

impl Elector {
    pub fn new(client: Client, identity: Text, shared: SharedState) -> Self {
        Self {
            client,
            identity,
            shared,
        }
    }

    /// Waits for the Lease, then leads until `resign` is cancelled. Fails if the Lease is lost.
    pub async fn run(self, resign: CancellationToken) -> anyhow::Result<()> {
        let Some(term) = resign.run_until_cancelled(self.acquire()).await else {
            return Ok(());
        };
        let term = term?;
        info!(identity = %self.identity, "leading");
        let outcome = resign.run_until_cancelled(self.hold(term)).await;
        self.shared.leadership.hold_until(Instant::now());
        if let Some(lost) = outcome {
            return Err(lost);
        }
        if let Err(error) = self.release().await {
            warn!(%error, "cannot release the Lease; it will expire");
        }
        Ok(())
    }

    async fn acquire(&self) -> anyhow::Result<Term> {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        // The watch only triggers an attempt. The attempt reads the Lease live.
        let _watch = self
            .shared
            .cache
            .subscribe::<Lease>(move |_| notify.notify_one());
        let mut expiry = Expiry::new(Instant::now());
        loop {
            let mut next_try = Instant::now() + self.shared.settings.retry_period;
            match self.read().await {
                Ok(lease) => {
                    let free_at = expiry.free_at(lease.as_ref(), &self.identity, Instant::now());
                    if free_at > Instant::now() {
                        next_try = next_try.min(free_at);
                    } else {
                        match self.claim(lease.as_ref()).await {
                            Ok(term) => return Ok(term),
                            Err(error) if error.is_stale() || error.is_already_exists() => {}
                            Err(error) if error.is_not_found() => bail!(
                                "{error}; create the namespace, or pass --controller-namespace"
                            ),
                            Err(error) => warn!(%error, "cannot take the Lease"),
                        }
                    }
                }
                Err(error) => warn!(%error, "cannot read the Lease"),
            }
            let _ = timeout_at(next_try, changed.notified()).await;
        }
    }

    /// Renews until the Lease is lost, and returns the cause.
    async fn hold(&self, mut term: Term) -> anyhow::Error {
        loop {
            self.shared.leadership.hold_until(term.until);
            term = match timeout_at(term.until, self.renew(&term.lease)).await {
                // A renewal that ends after the deadline, as when the process was frozen, does not count.
                Ok(Ok(next)) if Instant::now() < term.until => next,
                Ok(Err(deposed)) => return deposed,
                _ => return anyhow!("lost the Lease: it was not renewed within the deadline"),
            };
        }
    }

    /// Tries until a renewal succeeds or someone else holds the Lease.
    async fn renew(&self, known: &Lease) -> anyhow::Result<Term> {
        sleep(self.shared.settings.retry_period).await;
        if let Ok(term) = self.claim(Some(known)).await {
            return Ok(term);
        }
        loop {
            let attempt = match self.read().await {
                Ok(lease) => {
                    if let Some(other) = lease
                        .as_ref()
                        .and_then(Lease::holder)
                        .filter(|holder| *holder != self.identity)
                    {
                        bail!("lost the Lease to {other}");
                    }
                    self.claim(lease.as_ref()).await
                }
                Err(error) => Err(error),
            };
            match attempt {
                Ok(term) => return Ok(term),
                Err(error) => warn!(%error, "cannot renew the Lease"),
            }
            sleep(self.shared.settings.retry_period).await;
        }
    }

    /// Makes this process the holder, unless the Lease has changed since it was seen.
    async fn claim(&self, seen: Option<&Lease>) -> Result<Term, Error> {
        // Counted from before the request: a standby may see the write before we see the reply.
        let until = Instant::now() + self.shared.settings.renew_deadline;
        let (duration, flags) = (self.shared.settings.lease_duration, self.shared.flags());
        let waits = self.shared.lease_waits.top(Timestamp::now());
        let mut manifest = claim_manifest(seen, &self.identity, duration, flags.as_deref(), &waits);
        if let Some(&address) = self.shared.listen_address.get() {
            lease::show_address(&mut manifest, address);
        }
        let write = match seen {
            Some(lease) => Write::patch(lease.target(), manifest),
            None => Write::create(Lease::KIND, &self.key(), manifest),
        };
        Ok(Term {
            lease: self.client.write(write).await?.decode()?,
            until,
        })
    }

    async fn release(&self) -> Result<(), Error> {
        // A renewal that was cut short may still land between the read and the write.
        for _ in 0..3 {
            let Some(lease) = self
                .read()
                .await?
                .filter(|lease| lease.holder() == Some(&self.identity))
            else {
                return Ok(());
            };
            match self
                .client
                .write(Write::patch(lease.target(), release_patch()))
                .await
            {
                Err(error) if error.is_stale() => {}
                outcome => return outcome.map(drop),
            }
        }
        Err(Error::Stale)
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        self.client.get(&self.key()).await
    }

    fn key(&self) -> Key {
        Key::new(self.client.own_namespace(), LEASE_NAME)
    }
}

/// The timeout of one request about the Lease: short enough that a hung one leaves time for another.
pub(crate) fn request_timeout(settings: &Settings) -> Duration {
    settings.request_timeout.min(settings.renew_deadline / 2)
}

/// A name for this process that no other has, not even an earlier one in the same pod.
pub(crate) fn identity() -> Text {
    let host =
        std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    format!(
        "{}_{:016x}",
        host.as_deref().map_or("holdkeeper", str::trim),
        fastrand::u64(..)
    )
    .into()
}

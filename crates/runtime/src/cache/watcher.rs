//! Runs kube-runtime's `watcher` for one informer.
//!
//! kube lists, watches, resumes, and lists again after a 410. This adds the backoff, and notices a
//! kind that is missing or forbidden.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use holdkeeper_api::Kind;
use kube::api::{Api, WatchParams};
use kube::runtime::watcher;
use tokio::time::{Instant, sleep};
use tracing::{debug, info, warn};

use super::backoff::{Failure, WatchBackoff};
use super::informer::AnyInformer;
use super::store::Availability;
use super::watch_service::{SHORTEST_HEALTHY_WATCH, WatchService};
use crate::client::{PAGE_SIZE, Query, RawObject, Reader};
use crate::error::{ApiError, Error};
use crate::settings::Settings;

/// Fewer pages make the start faster. A relist has smaller ones, since the cache is full by then.
const FIRST_LIST_PAGE_SIZE: u32 = 500;

pub(super) struct Watcher {
    informer: Arc<dyn AnyInformer>,
    kind: Kind,
    query: Query,
    reader: Reader,
    service: WatchService,
    backoff: WatchBackoff,
    /// When the last list or backoff ended. `None` during a list.
    watching_since: Option<Instant>,
}

impl Watcher {
    pub fn new(
        informer: Arc<dyn AnyInformer>,
        query: Query,
        reader: Reader,
        settings: &Settings,
    ) -> Self {
        Self {
            kind: informer.kind(),
            service: WatchService::new(&reader, informer.clone(), settings.watch_timeout),
            backoff: WatchBackoff::new(settings.max_backoff, settings.missing_kind_retry),
            watching_since: None,
            informer,
            query,
            reader,
        }
    }

    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.list_and_watch().await
                && !self.is_served_in_other_version(&error).await
            {
                self.back_off(&error).await;
            }
        }
    }

    /// Whether the kind is missing only in the API version that we used, and another one works.
    async fn is_served_in_other_version(&self, error: &Error) -> bool {
        let version = || self.reader.transport().version_of(&self.kind);
        let before = version();
        error.is_kind_missing()
            && self.kind.versions.len() > 1
            && self.informer.availability() != Availability::Missing
            && self.probe().await.is_ok()
            && version() != before
    }

    /// Runs one kube watcher, until an error from which it would not recover by itself.
    async fn list_and_watch(&mut self) -> Result<(), Error> {
        self.watching_since = None;
        if let Availability::Missing | Availability::Forbidden = self.informer.availability() {
            self.probe().await?;
        }
        let config = watcher::Config {
            label_selector: self.query.labels.clone(),
            field_selector: self.query.fields.clone(),
            timeout: Some(self.service.server_timeout_seconds()),
            page_size: Some(match self.informer.availability() {
                Availability::Synced => PAGE_SIZE,
                _ => FIRST_LIST_PAGE_SIZE,
            }),
            ..watcher::Config::default()
        };
        let mut events = pin!(watcher(self.api(), config));
        while let Some(event) = events.next().await {
            match event.map_err(|error| self.convert(error)) {
                Ok(event) => self.handle(event)?,
                Err(error) if needs_new_list(&error) => return Err(error),
                Err(error) => self.back_off(&error).await,
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: watcher::Event<RawObject>) -> Result<(), Error> {
        match event {
            watcher::Event::Init => self.watching_since = None,
            watcher::Event::InitDone => self.watching_since = Some(Instant::now()),
            _ => {}
        }
        self.informer.handle(event)
    }

    /// Finds an API version in which the kind can be watched. It asks with a watch and not a list,
    /// since a converged Holdkeeper sends only watches.
    async fn probe(&self) -> Result<(), Error> {
        let params = &WatchParams {
            label_selector: self.query.labels.clone(),
            field_selector: self.query.fields.clone(),
            ..WatchParams::default().timeout(1)
        };
        let watch = |api: Api<RawObject>| async move { api.watch(params, "0").await.map(drop) };
        let (kind, namespace) = (&self.kind, &self.query.namespace);
        self.reader.in_any_version(kind, namespace, watch).await
    }

    fn api(&self) -> Api<RawObject> {
        let version = self.reader.transport().version_of(&self.kind);
        let client = self.service.clone().into_client();
        RawObject::api(client, &self.kind, version, &self.query.namespace)
    }

    async fn back_off(&mut self, error: &Error) {
        let watched_for = self.watching_since.map(|since| since.elapsed());
        if watched_for >= Some(SHORTEST_HEALTHY_WATCH) {
            self.backoff.reset();
        }
        let failure = self.report(error);
        sleep(self.backoff.pause_after(failure)).await;
        self.watching_since = self.watching_since.map(|_| Instant::now());
    }

    /// Logs an error, and makes the kind unreadable if the error calls for that.
    fn report(&self, error: &Error) -> Failure {
        let (kind, before) = (self.kind, self.informer.availability());
        let availability = match error.code() {
            Some(404) => Availability::Missing,
            Some(403) => Availability::Forbidden,
            Some(410) if before == Availability::Synced => {
                debug!(%kind, "the watch expired; listing again");
                return Failure::Transient;
            }
            _ => {
                warn!(%kind, %error, "cannot follow a kind; retrying");
                if before == Availability::Syncing {
                    self.informer.reset(Availability::Failing);
                }
                return Failure::Transient;
            }
        };
        match availability {
            _ if availability == before => {}
            Availability::Missing => info!(%kind, "the CRD is not installed; what needs it waits"),
            _ => warn!(%kind, %error, "forbidden; what needs this kind waits"),
        }
        self.informer.record_response_time();
        self.informer.reset(availability);
        Failure::MissingOrForbidden
    }

    fn convert(&self, error: watcher::Error) -> Error {
        match error {
            watcher::Error::WatchError(status) => ApiError::from_status(*status).into(),
            // kube reads a line that is no watch event as a Status, whose fields are all optional.
            watcher::Error::WatchFailed(kube::Error::Api(_))
            | watcher::Error::NoResourceVersion => Error::Decode {
                kind: self.kind.name,
                cause: "the server sent something that is no list or watch event".to_owned(),
            },
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => Error::from_kube(&self.kind, error),
        }
    }
}

/// The errors after which kube's watcher would resume, although it must not:
/// - 410 at the start of a watch, and 504: the same `resourceVersion` would fail again.
/// - An undecodable event: it would be skipped.
/// - 403 and 404: the stored objects would no longer be updated.
fn needs_new_list(error: &Error) -> bool {
    matches!(error, Error::Decode { .. }) || matches!(error.code(), Some(403 | 404 | 410 | 504))
}

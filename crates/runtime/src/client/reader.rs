//! Live reads, which bypass the cache.

use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::{Key, Kind, Meta, View, WatchScope};
use kube::api::{Api, ListParams, ObjectList};
use serde::de::DeserializeOwned;

use super::{LaneLock, Limiter, Middleware, Query, RawObject, Transport};
use crate::error::{ApiError, Error};

/// A page is held whole while it is decoded, so its size sets the memory that a list takes.
pub(crate) const PAGE_SIZE: u32 = 100;

/// Reads the API server's present state.
#[derive(Clone)]
pub struct Reader {
    pub(crate) middleware: Middleware,
}

impl Reader {
    pub(crate) fn new(transport: Arc<Transport>, limiter: Limiter, timeout: Duration) -> Self {
        let middleware = Middleware {
            transport,
            limiter: Arc::new(limiter),
            lane: LaneLock::default(),
            timeout,
            leadership: None,
        };
        Self { middleware }
    }

    /// The namespace of Holdkeeper's ConfigMap, Lease and records.
    pub fn own_namespace(&self) -> &str {
        &self.transport().own_namespace
    }

    /// The namespace that kubectl would use without `-n`.
    pub fn default_namespace(&self) -> &str {
        &self.transport().config.default_namespace
    }

    /// One object, or `None` if it does not exist. A missing kind is an error.
    pub async fn get<T: View>(&self, key: &Key) -> Result<Option<T>, Error> {
        self.get_as(&T::KIND, key).await
    }

    /// One object of `kind` as any type, such as raw JSON.
    pub async fn get_as<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        key: &Key,
    ) -> Result<Option<T>, Error> {
        let object = self.get_raw(kind, key).await?;
        object.map(|object| object.decode(kind)).transpose()
    }

    /// All objects that `query` selects. Fails if any of them cannot be decoded.
    pub async fn list<T: View>(&self, query: &Query) -> Result<Vec<T>, Error> {
        self.list_as(&T::KIND, query).await
    }

    /// The same for objects of `kind` as any type, such as raw JSON.
    pub async fn list_as<T: DeserializeOwned + Send>(
        &self,
        kind: &Kind,
        query: &Query,
    ) -> Result<Vec<T>, Error> {
        self.collect(kind, query, &|_| true).await
    }

    /// Like [`Self::list`], with a filter that the server cannot apply. It runs page by page.
    pub async fn list_where<T: View>(
        &self,
        query: &Query,
        keep: impl Fn(&T) -> bool + Sync,
    ) -> Result<Vec<T>, Error> {
        self.collect(&T::KIND, query, &keep).await
    }

    /// How many objects a namespace has of a kind, at the cost of reading one. `None` if the server
    /// does not say.
    pub async fn count<T: View>(&self, namespace: &str) -> Result<Option<usize>, Error> {
        let params = ListParams::default().limit(1);
        let page = self.page(&T::KIND, namespace, &params).await?;
        let remaining = match continue_token(&page) {
            Some(_) => page.metadata.remaining_item_count,
            None => Some(0),
        };
        let remaining = remaining.and_then(|count| usize::try_from(count).ok());
        Ok(remaining.map(|remaining| page.items.len() + remaining))
    }

    /// The objects that the view `T` covers.
    pub fn extent_of<T: View>(&self) -> Query {
        let own = Query::in_namespace(self.own_namespace());
        match T::EXTENT {
            WatchScope::All => Query::all(),
            WatchScope::OwnNamed(name) => own.with_field("metadata.name", name),
            WatchScope::OwnLabelled(key, value) => own.labelled(key, value),
            WatchScope::Named(namespace, name) => {
                Query::in_namespace(namespace).with_field("metadata.name", name)
            }
        }
    }

    /// Whether [`Self::extent_of`] would select an object.
    pub(crate) fn covers<T: View>(&self, meta: &Meta) -> bool {
        let own = meta.key.namespace == self.own_namespace();
        match T::EXTENT {
            WatchScope::All => true,
            WatchScope::OwnNamed(name) => own && meta.key.name == name,
            WatchScope::OwnLabelled(key, value) => own && meta.labels.get(key) == Some(value),
            WatchScope::Named(namespace, name) => meta.key == Key::new(namespace, name),
        }
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.middleware.transport
    }

    /// The `Api` of a kind in one namespace, or in all if that is empty.
    pub(crate) fn api(&self, kind: &Kind, version: &str, namespace: &str) -> Api<RawObject> {
        RawObject::api(self.kube_client(), kind, version, namespace)
    }

    pub(super) fn kube_client(&self) -> kube::Client {
        kube::Client::new(self.middleware.clone(), self.default_namespace())
    }

    /// The `Api` for one object. Refuses a key that would address something else.
    pub(super) fn api_for(&self, kind: &Kind, key: &Key) -> Result<Api<RawObject>, Error> {
        check_key(kind.name, key)?;
        Ok(self.api(kind, self.transport().version_of(kind), &key.namespace))
    }

    /// Sends `request` with the API version that worked last, and with the kind's other versions
    /// while the server answers that the kind is missing. Remembers which one works.
    pub(crate) async fn in_any_version<T, F: Future<Output = kube::Result<T>>>(
        &self,
        kind: &Kind,
        namespace: &str,
        request: impl Fn(Api<RawObject>) -> F,
    ) -> Result<T, Error> {
        let mut version = self.transport().version_of(kind);
        let mut others = kind.versions.to_vec();
        others.retain(|other| *other != version);
        let mut others = others.into_iter();
        loop {
            let result = request(self.api(kind, version, namespace)).await;
            let result = result.map_err(|error| Error::from_kube(kind, error));
            match (result, others.next()) {
                (Err(error), Some(other)) if error.is_kind_missing() => version = other,
                (result, _) => {
                    return result.inspect(|_| self.transport().note_version(*kind, version));
                }
            }
        }
    }

    /// Not `Api::get_opt`, which takes a missing kind for a missing object.
    async fn get_raw(&self, kind: &Kind, key: &Key) -> Result<Option<RawObject>, Error> {
        let result = self.api_for(kind, key)?.get(&key.name).await;
        match result.map_err(|error| Error::from_kube(kind, error)) {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    async fn collect<T: DeserializeOwned + Send>(
        &self,
        kind: &Kind,
        query: &Query,
        keep: &(dyn Fn(&T) -> bool + Sync),
    ) -> Result<Vec<T>, Error> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector.clone_from(&query.labels);
        params.field_selector.clone_from(&query.fields);
        let mut objects = Vec::new();
        loop {
            let page = self.page(kind, &query.namespace, &params).await?;
            for item in &page {
                objects.extend(Some(item.decode(kind)?).filter(keep));
            }
            match continue_token(&page) {
                Some(token) => params = params.continue_token(token),
                None => return Ok(objects),
            }
        }
    }

    async fn page(
        &self,
        kind: &Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<ObjectList<RawObject>, Error> {
        let list = |api: Api<RawObject>| async move { api.list(params).await };
        self.in_any_version(kind, namespace, list).await
    }
}

/// Refuses a key that would address something else.
pub(super) fn check_key(kind: &str, key: &Key) -> Result<(), Error> {
    // The API server decodes an escaped slash before it routes the request.
    if matches!(key.name.as_str(), "" | "." | "..")
        || key.name.contains('/')
        || key.namespace.contains('/')
    {
        let message = format!("{:?} cannot be the name of a {kind}", key.to_string());
        return Err(ApiError::new(400, message.as_bytes()).into());
    }
    Ok(())
}

fn continue_token(page: &ObjectList<RawObject>) -> Option<&str> {
    let token = page.metadata.continue_.as_deref();
    token.filter(|token| !token.is_empty())
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::SECRET;

    use super::*;

    #[tokio::test]
    async fn a_key_that_would_address_something_else_is_refused() {
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let transport = Transport::new(config, "own".into()).unwrap();
        let reader = Reader::new(transport, Limiter::new(1, 1), Duration::ZERO);
        let api = |namespace, name| reader.api_for(&SECRET, &Key::new(namespace, name));
        let url = api("ns", "a.b-c").unwrap().resource_url().to_owned();
        assert_eq!(url, "/api/v1/namespaces/ns/secrets");
        for (namespace, name) in [("ns", ""), ("ns", ".."), ("ns", "../b"), ("a/pods/b", "c")] {
            assert!(api(namespace, name).is_err(), "{namespace} {name}");
        }
    }
}

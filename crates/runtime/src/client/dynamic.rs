//! Reads objects of a kind that a user names, and that is not known at compile time.

use holdkeeper_api::{Key, Kind};
use kube::api::{Api, ApiResource, GroupVersionKind};
use serde_json::Value;

use super::reader::check_key;
use super::{RawObject, Reader};
use crate::error::Error;

/// Stands for the kind in errors.
const ANY: Kind = Kind::cluster("", &[], "the answer", "");

/// A kind as the API server's discovery describes it.
#[derive(Clone, Debug)]
pub struct DiscoveredKind {
    resource: ApiResource,
    namespaced: bool,
}

impl DiscoveredKind {
    /// Its API group; empty for the core group.
    pub fn group(&self) -> &str {
        &self.resource.group
    }

    /// Its name in URLs and RBAC rules.
    pub fn plural(&self) -> &str {
        &self.resource.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }
}

impl Reader {
    /// Looks a kind up by its name or its plural, in any letter case. `None` if it is not served.
    pub async fn discover(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<DiscoveredKind>, Error> {
        let api_version = api_version.to_ascii_lowercase();
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && (part.chars()).all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        // Anything else could address another path than discovery.
        if !api_version.splitn(2, '/').all(is_name) {
            return Ok(None);
        }
        let client = self.kube_client();
        let listed = match group {
            "" => client.list_core_api_resources(version).await,
            _ => client.list_api_group_resources(&api_version).await,
        };
        let resources = match listed.map_err(|error| Error::from_kube(&ANY, error)) {
            Err(error) if error.code() == Some(404) => return Ok(None),
            listed => listed?.resources,
        };
        let mut resources = resources.iter().filter(|it| !it.name.contains('/'));
        let found = resources
            .find(|it| it.kind.eq_ignore_ascii_case(kind) || it.name.eq_ignore_ascii_case(kind));
        Ok(found.map(|found| DiscoveredKind {
            resource: ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(group, version, &found.kind),
                &found.name,
            ),
            namespaced: found.namespaced,
        }))
    }

    /// One object of a discovered kind, or `None` if it does not exist.
    pub async fn get_discovered(
        &self,
        kind: &DiscoveredKind,
        key: &Key,
    ) -> Result<Option<Value>, Error> {
        check_key(&kind.resource.kind, key)?;
        let namespace = if kind.namespaced { &*key.namespace } else { "" };
        let api = Api::<RawObject>::all_with(self.kube_client(), &kind.resource);
        let result = api.constrain(namespace).get(&key.name).await;
        match result.map_err(|error| Error::from_kube(&ANY, error)) {
            Err(error) if error.is_not_found() => Ok(None),
            result => Ok(serde_json::to_value(result?).ok()),
        }
    }
}

//! An object of any kind, kept as JSON.

use std::borrow::Cow;
use std::fmt;

use holdkeeper_api::{Key, Kind, Target, Text, Version};
use kube::Resource;
use kube::api::{Api, ApiResource, Evict, Execute, GroupVersionKind, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Error, decode};

/// The type that every `kube::Api` here is used with.
///
/// Views are decoded from it one by one, so an undecodable object does not fail its whole list.
/// kube's generic code is also compiled once, and not for each of some thirty kinds.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub(crate) struct RawObject {
    json: Box<RawValue>,
    /// Only the namespace, name, UID and `resourceVersion`.
    metadata: ObjectMeta,
}

impl RawObject {
    /// The `Api` of a kind in one namespace, or in all if that is empty.
    pub fn api(client: kube::Client, kind: &Kind, version: &str, namespace: &str) -> Api<Self> {
        let gvk = GroupVersionKind::gvk(kind.group, version, kind.name);
        let resource = ApiResource::from_gvk_with_plural(&gvk, kind.plural);
        Api::all_with(client, &resource).constrain(namespace)
    }

    pub fn encode(object: &impl Serialize) -> kube::Result<Self> {
        let raw = to_raw_value(object).and_then(Self::try_from);
        raw.map_err(kube::Error::SerdeError)
    }

    pub fn decode<T: DeserializeOwned>(&self, kind: &Kind) -> Result<T, Error> {
        decode(kind, self.json.get().as_bytes())
    }

    /// Identifies the object, even if its view cannot be decoded.
    pub fn target(&self, kind: Kind) -> Result<Target, Error> {
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        let version = Version::try_from(text(&self.metadata.resource_version));
        Ok(Target {
            kind,
            key: Key::new(text(&self.metadata.namespace), text(&self.metadata.name)),
            uid: text(&self.metadata.uid).as_str().into(),
            version: version.map_err(|_| Error::Decode {
                kind: kind.name,
                cause: "its resourceVersion is not a number".to_owned(),
            })?,
        })
    }
}

impl TryFrom<Box<RawValue>> for RawObject {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            metadata: Identity,
        }
        // A whole `ObjectMeta` would copy every annotation and `managedFields`.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            namespace: Option<String>,
            name: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let identity = serde_json::from_str::<Object>(json.get())?.metadata;
        let metadata = ObjectMeta {
            namespace: identity.namespace,
            name: identity.name,
            uid: identity.uid,
            resource_version: identity.resource_version,
            ..ObjectMeta::default()
        };
        Ok(Self { json, metadata })
    }
}

impl Serialize for RawObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

/// Leaves out the JSON, since the object may be a Secret.
impl fmt::Debug for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(f)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Evict for RawObject {}

impl Execute for RawObject {}

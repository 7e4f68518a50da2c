//! An object of any kind, kept as JSON.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use holdkeeper_api::{Key, Kind, Target, Text, Version};
use kube::Resource;
use kube::api::{Api, ApiResource, Evict, Execute, GroupVersionKind, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeOwned, Error as _};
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
    /// Only the namespace, name, UID and `resourceVersion`. Parsed on first use, since the items of
    /// a list seldom need it.
    metadata: OnceLock<Box<ObjectMeta>>,
    /// What `Resource::meta_mut` returns, since a `OnceLock` cannot fill itself and lend `&mut`.
    edited: Option<Box<ObjectMeta>>,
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
        let metadata = self.meta();
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        let version = Version::try_from(text(&metadata.resource_version));
        Ok(Target {
            kind,
            key: Key::new(text(&metadata.namespace), text(&metadata.name)),
            uid: text(&metadata.uid).as_str().into(),
            version: version.map_err(|_| Error::Decode {
                kind: kind.name,
                cause: "its metadata is malformed, or its resourceVersion is not a number"
                    .to_owned(),
            })?,
        })
    }
}

impl TryFrom<Box<RawValue>> for RawObject {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        // Nobody decodes the answer to some writes, and anything else must not pass for a success.
        if !json.get().starts_with('{') {
            return Err(Self::Error::custom("expected an object"));
        }
        Ok(Self {
            json,
            metadata: OnceLock::new(),
            edited: None,
        })
    }
}

/// Empty if the metadata is malformed. Such an object has no `resourceVersion`, so it is refused.
fn identity_of(json: &RawValue) -> Box<ObjectMeta> {
    #[derive(Default, Deserialize)]
    struct Object {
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
    let Object { metadata } = serde_json::from_str(json.get()).unwrap_or_default();
    Box::new(ObjectMeta {
        namespace: metadata.namespace,
        name: metadata.name,
        uid: metadata.uid,
        resource_version: metadata.resource_version,
        ..ObjectMeta::default()
    })
}

impl Serialize for RawObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

/// Leaves out the JSON, since the object may be a Secret.
impl fmt::Debug for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meta().fmt(f)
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
        let parsed = || self.metadata.get_or_init(|| identity_of(&self.json));
        self.edited.as_ref().unwrap_or_else(parsed)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.edited.get_or_insert_with(|| identity_of(&self.json))
    }
}

impl Evict for RawObject {}

impl Execute for RawObject {}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::SECRET;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_object_with_sound_metadata_is_identified() {
        let target = |object| RawObject::encode(&object).unwrap().target(SECRET);
        let metadata = json!({"namespace": "ns", "name": "a", "resourceVersion": "7"});
        let sound = target(json!({"metadata": metadata, "data": 5})).unwrap();
        assert_eq!((sound.key, sound.version), (Key::new("ns", "a"), 7.into()));
        let misnamed = json!({"metadata": {"name": 5, "resourceVersion": "7"}});
        for object in [misnamed, json!({"metadata": 5}), json!({})] {
            assert!(matches!(target(object), Err(Error::Decode { .. })));
        }
        assert!(serde_json::from_str::<RawObject>("5").is_err());
        assert!(serde_json::from_str::<RawObject>(" \n{}").is_ok());
    }
}

//! Writes as values. By default each has the UID and `resourceVersion` that were seen as
//! preconditions.

use holdkeeper_api::{Key, Kind, Resource, Spec, Status, Target, Uid, Version, View};
use kube::api::{
    Api, DeleteParams, EvictParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
    PropagationPolicy,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::RawObject;

/// One change to one object, to be carried out by [`Client::write`](super::Client::write).
#[derive(Debug)]
#[must_use]
pub struct Write {
    pub(super) kind: Kind,
    pub(super) key: Key,
    uid: Option<Uid>,
    version: Option<Version>,
    verb: Verb,
    manager: String,
    dry_run: bool,
}

#[derive(Debug)]
enum Verb {
    Create(Value),
    Patch(Value),
    Apply(Value),
    Status(Value),
    Delete(PropagationPolicy),
    Evict,
}

impl Write {
    /// Creates an object. Its `apiVersion`, `kind`, namespace and name are filled in.
    pub fn create(kind: Kind, key: &Key, manifest: Value) -> Self {
        Self {
            kind,
            key: key.clone(),
            uid: None,
            version: None,
            verb: Verb::Create(manifest),
            manager: "holdkeeper".to_owned(),
            dry_run: false,
        }
    }

    /// Changes an object by a JSON merge patch, in which `null` removes a field.
    pub fn patch(target: Target, patch: Value) -> Self {
        Self::conditional(target, Verb::Patch(patch))
    }

    /// A forced server-side apply. Fields that the manager owned and `fields` lacks are removed.
    pub fn apply(target: Target, fields: Value) -> Self {
        Self::conditional(target, Verb::Apply(fields))
    }

    /// Records an intent in a resource's status, leaving its conditions and waits as they are.
    pub fn status<S: Spec>(resource: &Resource<S>, details: &S::Details) -> Self {
        let status = Status {
            standing: resource.status.standing.clone(),
            details,
        };
        Self::whole_status(resource.target(), &status)
    }

    pub(crate) fn whole_status(target: Target, status: &impl Serialize) -> Self {
        Self::conditional(target, Verb::Status(json!({"status": status})))
    }

    /// Deletes an object; the garbage collector then deletes its dependents.
    pub fn delete(target: Target) -> Self {
        Self::conditional(target, Verb::Delete(PropagationPolicy::Background))
    }

    /// Deletes an object and keeps its dependents.
    pub fn orphan(target: Target) -> Self {
        Self::conditional(target, Verb::Delete(PropagationPolicy::Orphan))
    }

    /// Evicts a pod, within its PodDisruptionBudget. Conditional on its UID only.
    pub fn evict(pod: Target) -> Self {
        Self::conditional(pod, Verb::Evict).at_any_version()
    }

    /// Goes ahead even if the object has changed, but still not if it has been replaced.
    pub fn at_any_version(self) -> Self {
        Self {
            version: None,
            ..self
        }
    }

    /// Writes as another field manager than `holdkeeper`.
    pub fn managed_by(self, manager: impl Into<String>) -> Self {
        Self {
            manager: manager.into(),
            ..self
        }
    }

    /// Has the server run admission and store nothing.
    pub fn dry_run(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    fn conditional(target: Target, verb: Verb) -> Self {
        Self {
            uid: Some(target.uid),
            version: Some(target.version),
            verb,
            ..Self::create(target.kind, &target.key, Value::Null)
        }
    }

    pub(super) fn returns_stored_object(&self) -> bool {
        !self.dry_run && !matches!(self.verb, Verb::Delete(_) | Verb::Evict)
    }

    pub(super) async fn send(self, api: &Api<RawObject>, version: &str) -> kube::Result<RawObject> {
        let name = self.key.name.as_str();
        let uid = self.uid.map(|uid| uid.to_string());
        let resource_version = self.version.map(String::from);

        // A patch or an update takes its preconditions from the object's metadata.
        let preconditions = json!({"metadata": ObjectMeta {
            uid: uid.clone(),
            resource_version: resource_version.clone(),
            ..ObjectMeta::default()
        }});
        let identity = json!({
            "apiVersion": self.kind.api_version(version),
            "kind": self.kind.name,
            "metadata": ObjectMeta {
                name: Some(name.to_owned()),
                namespace: api.namespace().map(str::to_owned),
                ..ObjectMeta::default()
            },
        });
        let complete = |body| overlay(overlay(body, identity), preconditions.clone());

        let post = PostParams {
            dry_run: self.dry_run,
            field_manager: Some(self.manager.clone()),
        };
        let patch = PatchParams {
            dry_run: self.dry_run,
            field_manager: Some(self.manager),
            ..PatchParams::default()
        };
        let mut delete = DeleteParams::default().preconditions(Preconditions {
            resource_version,
            uid,
        });
        delete.dry_run = self.dry_run;

        match self.verb {
            Verb::Create(manifest) => {
                let object = RawObject::encode(&complete(manifest))?;
                api.create(&post, &object).await
            }
            Verb::Patch(changes) => {
                let changes = Patch::Merge(overlay(changes, preconditions));
                api.patch(name, &patch, &changes).await
            }
            Verb::Apply(fields) => {
                let fields = Patch::Apply(complete(fields));
                api.patch(name, &patch.force(), &fields).await
            }
            Verb::Status(status) => {
                let object = RawObject::encode(&complete(status))?;
                api.replace_status(name, &post, &object).await
            }
            Verb::Delete(propagation) => {
                delete.propagation_policy = Some(propagation);
                let object_or_status = api.delete(name, &delete).await?;
                object_or_status.either(Ok, |status| RawObject::encode(&status))
            }
            Verb::Evict => {
                let params = EvictParams {
                    delete_options: Some(delete),
                    post_options: post,
                };
                RawObject::encode(&api.evict(name, &params).await?)
            }
        }
    }
}

/// Merges `top` into `base`, recursively for JSON objects. `top` wins.
fn overlay(base: Value, top: Value) -> Value {
    match (base, top) {
        (Value::Object(mut base), Value::Object(top)) => {
            for (key, value) in top {
                let under = base.remove(&key).unwrap_or_default();
                base.insert(key, overlay(under, value));
            }
            Value::Object(base)
        }
        (_, top) => top,
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::k8s::SECRET;
    use kube::client::Body;

    use super::*;

    fn target() -> Target {
        Target {
            kind: SECRET,
            key: Key::new("ns", "a"),
            uid: "u".into(),
            version: 7.into(),
        }
    }

    /// The body that kube sends for `write`.
    fn body(write: Write) -> Value {
        let (sender, sent) = std::sync::mpsc::channel();
        let echo = tower::service_fn(move |request: http::Request<Body>| {
            let sender = sender.clone();
            async move {
                let body = request.into_body().collect_bytes().await?;
                sender.send(body.clone()).unwrap();
                kube::Result::<_>::Ok(http::Response::new(Body::from(body)))
            }
        });
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let api = RawObject::api(kube::Client::new(echo, ""), &SECRET, "v1", "ns");
            write.send(&api, "v1").await.unwrap();
        });
        serde_json::from_slice(&sent.recv().unwrap()).unwrap()
    }

    #[test]
    fn every_write_to_an_existing_object_is_conditional() {
        let both = json!({"uid": "u", "resourceVersion": "7"});
        assert_eq!(
            body(Write::patch(
                target(),
                json!({"metadata": {"uid": "other"}})
            ))["metadata"],
            both
        );
        assert_eq!(body(Write::delete(target()))["preconditions"], both);
        assert_eq!(body(Write::orphan(target()))["preconditions"], both);
        assert_eq!(
            body(Write::delete(target()).at_any_version())["preconditions"],
            json!({"uid": "u"})
        );
        assert_eq!(
            body(Write::evict(target()))["deleteOptions"]["preconditions"],
            json!({"uid": "u"})
        );
        for write in [
            Write::apply(target(), json!({})),
            Write::whole_status(target(), &json!({})),
        ] {
            assert_eq!(
                body(write)["metadata"],
                json!({"namespace": "ns", "name": "a", "uid": "u", "resourceVersion": "7"})
            );
        }
    }

    #[test]
    fn a_dry_deletion_says_so_in_its_body() {
        assert_eq!(
            body(Write::delete(target()).dry_run())["dryRun"],
            json!(["All"])
        );
    }
}

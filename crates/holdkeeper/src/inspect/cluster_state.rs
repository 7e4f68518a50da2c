//! Reads Holdkeeper's resources and its Lease, as far as RBAC lets the user.

use holdkeeper_api::backups::{BackupPolicy, BackupSchedule, VolumeRestore};
use holdkeeper_api::fencing::{Fence, FenceRemediation, NodePower};
use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::volumes::Policy;
use holdkeeper_api::{
    CommonStatus, Key, Kind, Meta, ObjectRef, Reason, Resource, Scope, Spec, View, Wait,
};
use holdkeeper_runtime::{Error, Lease, Query, Reader};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Default)]
pub struct ClusterState {
    pub now: Timestamp,
    pub policies: Vec<Policy>,
    pub fences: Vec<Fence>,
    pub powers: Vec<NodePower>,
    pub remediations: Vec<FenceRemediation>,
    pub schedules: Vec<BackupSchedule>,
    pub backup_policies: Vec<BackupPolicy>,
    pub restores: Vec<VolumeRestore>,
    pub groups: Vec<UpdateGroup>,
    pub leadership: LeaseState,
    /// The kinds that the user may not read, or only in one namespace.
    pub hidden: Vec<Kind>,
    /// Those of them that the user may not read anywhere.
    pub unknown: Vec<Kind>,
    /// The kinds that every release has, and whose CRD the cluster lacks.
    pub missing: Vec<Kind>,
    /// The waits that the leader shows in its Lease.
    pub lease_waits: Vec<Wait>,
    /// How many more it has.
    pub omitted: usize,
    /// The objects that cannot be decoded, each with the cause.
    pub unreadable: Vec<(ObjectRef, String)>,
}

#[derive(Default)]
pub enum LeaseState {
    /// The user may not read the Lease.
    #[default]
    Unknown,
    Vacant,
    Held(Box<Lease>),
}

/// The part of a status that all our resources have, with the resource that it belongs to.
pub struct ResourceStatus<'a> {
    pub owner: ObjectRef,
    pub meta: &'a Meta,
    pub standing: &'a CommonStatus,
}

impl ClusterState {
    /// Reads every namespace, or `fallback` alone if the user may not.
    pub async fn read(reader: &Reader, fallback: &str) -> anyhow::Result<Self> {
        let state = Self::read_remaining(reader, fallback).await?;
        if let Some(kind) = state.missing.first() {
            anyhow::bail!(
                "the cluster has no {kind}; install Holdkeeper, or choose another cluster with --context"
            );
        }
        Ok(state)
    }

    /// The same for a cluster from which some of the CRDs may have been deleted.
    pub async fn read_remaining(reader: &Reader, fallback: &str) -> anyhow::Result<Self> {
        let mut state = Self::default();
        state.policies = state.list(reader, fallback).await?;
        state.fences = state.list(reader, fallback).await?;
        state.powers = state.list_if_served(reader).await?;
        state.remediations = state.list_if_served(reader).await?;
        state.schedules = state.list(reader, fallback).await?;
        state.backup_policies = state.list_if_allowed(reader).await?;
        state.restores = state.list_if_installed(reader, fallback).await?;
        state.groups = state.list(reader, fallback).await?;

        let key = Key::new(reader.own_namespace(), Lease::NAME);
        state.now = Timestamp::now();
        state.leadership = match unless_forbidden(reader.get::<Lease>(&key).await)? {
            None => LeaseState::Unknown,
            Some(Some(lease)) if lease.holder().is_some() && lease.expiry() > Some(state.now) => {
                LeaseState::Held(Box::new(lease))
            }
            Some(_) => LeaseState::Vacant,
        };
        if let LeaseState::Held(lease) = &state.leadership {
            let unknown = || {
                let cause = "its waits are from a later release; use that release's command line";
                (vec![Reason::UNREADABLE.wait(lease.object_ref(), cause)], 0)
            };
            (state.lease_waits, state.omitted) = lease.waits().unwrap_or_else(unknown);
        }
        Ok(state)
    }

    /// Whether the cluster has none of the kinds that every release has.
    pub fn lacks_every_kind(&self) -> bool {
        let kinds = [
            Policy::KIND,
            Fence::KIND,
            BackupSchedule::KIND,
            UpdateGroup::KIND,
        ];
        kinds.iter().all(|kind| self.missing.contains(kind))
    }

    /// Drops the resources of other namespaces.
    pub fn narrow_to(&mut self, namespace: &str) {
        self.policies
            .retain(|policy| policy.key().namespace == namespace);
        self.schedules
            .retain(|schedule| schedule.key().namespace == namespace);
        self.restores
            .retain(|restore| restore.key().namespace == namespace);
        let stays = |it: &ObjectRef| it.namespace.is_empty() || it.namespace == namespace;
        self.unreadable.retain(|(object, _)| stays(object));
        self.lease_waits.retain(|wait| stays(&wait.subject));
    }

    pub fn statuses(&self) -> impl Iterator<Item = ResourceStatus<'_>> {
        let fences = self.fences.iter().map(ResourceStatus::of);
        fences
            .chain(self.powers.iter().map(ResourceStatus::of))
            .chain(self.remediations.iter().map(ResourceStatus::of))
            .chain(self.groups.iter().map(ResourceStatus::of))
            .chain(self.policies.iter().map(ResourceStatus::of))
            .chain(self.schedules.iter().map(ResourceStatus::of))
            .chain(self.backup_policies.iter().map(ResourceStatus::of))
            .chain(self.restores.iter().map(ResourceStatus::of))
    }

    /// Every recorded wait, with the resource that recorded it.
    pub fn waits(&self) -> impl Iterator<Item = (ObjectRef, &Wait)> {
        let recorded = self.statuses().flat_map(|status| {
            let waits = status.standing.waits.iter();
            waits.map(move |wait| (status.owner.clone(), wait))
        });
        let lease = match &self.leadership {
            LeaseState::Held(lease) => Some(lease),
            LeaseState::Unknown | LeaseState::Vacant => None,
        };
        let lease_waits = self.lease_waits.iter();
        recorded.chain(lease_waits.filter_map(move |wait| Some((lease?.object_ref(), wait))))
    }

    async fn list<T: View>(&mut self, reader: &Reader, fallback: &str) -> anyhow::Result<Vec<T>> {
        match self.try_list(reader, fallback).await {
            Err(error) if is_kind_missing(&error) => {
                self.missing.push(T::KIND);
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    /// For a kind that an earlier release lacked, since the command may be newer than the cluster's.
    async fn list_if_installed<T: View>(
        &mut self,
        reader: &Reader,
        fallback: &str,
    ) -> anyhow::Result<Vec<T>> {
        match self.try_list(reader, fallback).await {
            Err(error) if is_kind_missing(&error) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// For a cluster-scoped kind of an optional feature. Roles that were written for an earlier
    /// release have no right to it.
    async fn list_if_allowed<T: View>(&mut self, reader: &Reader) -> anyhow::Result<Vec<T>> {
        let objects = self.list_if_installed(reader, "").await?;
        self.hidden.retain(|kind| *kind != T::KIND);
        self.unknown.retain(|kind| *kind != T::KIND);
        Ok(objects)
    }

    /// The same, without the objects that were never reconciled since their feature is off.
    async fn list_if_served<S: Spec>(
        &mut self,
        reader: &Reader,
    ) -> anyhow::Result<Vec<Resource<S>>> {
        let mut objects: Vec<Resource<S>> = self.list_if_allowed(reader).await?;
        objects.retain(|it| {
            !it.status.standing.conditions.is_empty() || !it.meta.lifecycle.finalizers.is_empty()
        });
        Ok(objects)
    }

    async fn try_list<T: View>(
        &mut self,
        reader: &Reader,
        fallback: &str,
    ) -> anyhow::Result<Vec<T>> {
        let list =
            async |query| unless_forbidden(reader.list_as::<Box<RawValue>>(&T::KIND, &query).await);
        let mut items = list(Query::all()).await?;
        if items.is_none() {
            self.hidden.push(T::KIND);
            if T::KIND.scope == Scope::Namespaced {
                items = list(Query::in_namespace(fallback)).await?;
            }
        }
        if items.is_none() {
            self.unknown.push(T::KIND);
        }
        let mut objects = Vec::new();
        for item in items.into_iter().flatten() {
            match serde_json::from_str(item.get()) {
                Ok(object) => objects.push(object),
                Err(error) => {
                    let Named { metadata } = serde_json::from_str(item.get())?;
                    self.unreadable
                        .push((T::KIND.object(&metadata), error.to_string()));
                }
            }
        }
        Ok(objects)
    }
}

#[derive(Deserialize)]
struct Named {
    metadata: Key,
}

impl<'a> ResourceStatus<'a> {
    fn of<S: Spec>(resource: &'a Resource<S>) -> Self {
        Self {
            owner: resource.object_ref(),
            meta: &resource.meta,
            standing: &resource.status.standing,
        }
    }

    /// Whether the status is about an earlier spec, or has never been written.
    pub fn is_outdated(&self) -> bool {
        self.standing.observed_generation != Some(self.meta.lifecycle.generation)
    }
}

fn is_kind_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Error::is_kind_missing)
}

/// Turns a 403 into `None`.
pub fn unless_forbidden<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(403) => Ok(None),
        result => result.map(Some),
    }
}

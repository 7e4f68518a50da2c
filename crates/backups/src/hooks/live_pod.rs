//! What hooks need to know of a pod. The cache keeps neither annotations nor containers.

use std::time::Duration;

use holdkeeper_api::k8s::{Pod, PodPhase};
use holdkeeper_api::{Kind, Meta, Text, View};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LivePod {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    restart_policy: Option<Text>,
    liveness_probe: Option<Probe>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    period_seconds: u32,
    timeout_seconds: u32,
    failure_threshold: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Text,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: PodPhase,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: Text,
    #[serde(rename = "containerID")]
    container_id: Text,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<IgnoredAny>,
}

impl View for LivePod {
    const KIND: Kind = Pod::KIND;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl LivePod {
    pub fn is_running(&self) -> bool {
        self.status.phase == PodPhase::Running
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// The names of the claims that it mounts.
    pub fn claims(&self) -> impl Iterator<Item = Text> {
        self.spec.volumes.iter().filter_map(|volume| {
            let ephemeral = volume
                .ephemeral
                .map(|_| format!("{}-{}", self.name(), volume.name));
            let named = volume.persistent_volume_claim.as_ref();
            named
                .map(|it| it.claim_name.clone())
                .or(ephemeral.map(Text::from))
        })
    }

    /// The containers that a hook can run in. The first is the default.
    pub fn container_names(&self) -> Vec<&str> {
        self.containers().map(|it| it.name.as_str()).collect()
    }

    /// The container's ID, if it is running.
    pub fn running_id(&self, container: &str) -> Option<&Text> {
        let mut running = self.running_containers();
        running.find_map(|(name, id)| (name == container).then_some(id))
    }

    /// Whether it is the same pod as `earlier`, and no container has stopped or started.
    pub fn is_unchanged_since(&self, earlier: &Self) -> bool {
        self.metadata.uid == earlier.metadata.uid
            && self.running_containers().eq(earlier.running_containers())
    }

    /// The container whose liveness probe would fail soonest if it hung, and how soon at the least.
    pub fn least_patient_probe(&self) -> Option<(Duration, &Text)> {
        let probes = self.containers().filter_map(|container| {
            let probe = container.liveness_probe.as_ref()?;
            let periods = u64::from(probe.failure_threshold.saturating_sub(1));
            let seconds = periods * u64::from(probe.period_seconds.max(probe.timeout_seconds))
                + u64::from(probe.timeout_seconds);
            Some((Duration::from_secs(seconds), &container.name))
        });
        probes.min()
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        let is_sidecar = |it: &&Container| it.restart_policy.as_deref() == Some("Always");
        let sidecars = self.spec.init_containers.iter().filter(is_sidecar);
        self.spec.containers.iter().chain(sidecars)
    }

    fn running_containers(&self) -> impl Iterator<Item = (&Text, &Text)> {
        let statuses = self.status.container_statuses.iter();
        let statuses = statuses.chain(&self.status.init_container_statuses);
        let running = statuses.filter(|status| status.state.running.is_some());
        running.map(|status| (&status.name, &status.container_id))
    }
}

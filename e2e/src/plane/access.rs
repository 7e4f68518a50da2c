//! Who Holdkeeper is to the API server, and what it may do.

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::Flavor;
use crate::api::Api;
use crate::cluster::CONTROLLER_NAMESPACE;
use crate::fixtures;
use crate::object::{Manifest, Object};
use crate::process::Process;
use crate::tools::{tool, workspace};

/// Creates the ServiceAccount that scenarios run Holdkeeper as, and returns a token for it.
pub(super) fn admit_holdkeeper(api: &Api, flavor: Flavor) -> String {
    let api = api.within(CONTROLLER_NAMESPACE);
    if flavor == Flavor::Bare {
        // Under names that the chart does not use, so that a scenario can install that.
        api.apply(format!(
            "
            apiVersion: rbac.authorization.k8s.io/v1
            kind: ClusterRoleBinding
            metadata: {{name: stand-in}}
            roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
            subjects: [{{kind: ServiceAccount, name: stand-in, namespace: {CONTROLLER_NAMESPACE}}}]
            "
        ));
        return api.token_for("stand-in");
    }
    for object in chart_rbac() {
        let namespace = object.text("/metadata/namespace");
        if !namespace.is_empty() {
            api.add_namespace(namespace);
        }
        api.apply(object);
    }
    api.token_for("holdkeeper")
}

/// The chart's ServiceAccount and roles, with the rights of each of the controller's features.
fn chart_rbac() -> &'static [Value] {
    static RBAC: OnceLock<Vec<Value>> = OnceLock::new();
    RBAC.get_or_init(|| {
        let chart = workspace().join("charts/holdkeeper");
        let table = fs::read_to_string(chart.join("permissions.yaml"));
        let table = table.expect("read the chart").documents().remove(0);
        let features: Value = table
            .items("/features")
            .iter()
            .filter(|feature| feature["role"].is_null())
            .map(|feature| feature.text("/name"))
            .collect();
        let parameters = &fixtures::ceph_storage_class()["parameters"];
        let secrets = json!([{
            "namespace": parameters["csi.storage.k8s.io/provisioner-secret-namespace"],
            "name": parameters["csi.storage.k8s.io/provisioner-secret-name"],
        }]);
        let mut helm = Command::new(tool("helm"));
        helm.args([
            "template",
            "holdkeeper",
            "--namespace",
            CONTROLLER_NAMESPACE,
        ])
        .arg(chart)
        .arg(format!("--set-json=rbac.alsoFor={features}"))
        .arg(format!("--set-json=rbac.cephSecrets={secrets}"))
        .arg("--set=rbac.tenantHolds=true")
        .args([
            "-s",
            "templates/serviceaccount.yaml",
            "-s",
            "templates/rbac.yaml",
        ])
        // A new feature works here before `make generate` has put it in the schema.
        .arg("--skip-schema-validation");
        Process::run(&mut helm).success().documents()
    })
}

impl Api {
    /// A token for a ServiceAccount in this namespace, which is created if need be.
    pub(crate) fn token_for(&self, account: &str) -> String {
        const MONTH: u32 = 30 * 24 * 3600;
        let account = self.apply(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}),
        );
        let request = json!({"spec": {"expirationSeconds": MONTH}});
        let answer = self.request("POST", &(self.path_of(&account) + "/token"), &request);
        answer
            .expect("request a token")
            .text("/status/token")
            .to_owned()
    }
}

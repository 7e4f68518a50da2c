//! The ConfigMaps in which Holdkeeper keeps records.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::Meta;

/// A ConfigMap that Velero does not back up, for a create or a merge patch.
pub fn record_manifest(labels: &[(&str, &str)], data: &[(&str, &str)]) -> Value {
    let labels = [labels, &[(Meta::EXCLUDE_FROM_BACKUP, "true")]].concat();
    json!(ConfigMap {
        metadata: ObjectMeta {
            labels: Some(owned(&labels)),
            ..ObjectMeta::default()
        },
        data: Some(owned(data)),
        ..ConfigMap::default()
    })
}

fn owned(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect()
}

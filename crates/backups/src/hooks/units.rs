//! Which snapshots are taken under one hold.

use std::collections::{BTreeMap, BTreeSet};

use holdkeeper_api::Text;
use holdkeeper_api::backups::{HookScope, Part};

/// The names of the unfinished pods that mount each claim.
pub type Mounts = BTreeMap<Text, Vec<Text>>;

/// Some pods, and the parts of a run that they have the claims of.
#[derive(Debug, Default)]
pub struct Unit<'a> {
    pub parts: Vec<&'a Part>,
    pub pods: BTreeSet<Text>,
}

/// Splits the parts of one run so that no two units share a pod. They keep the order of their first
/// parts.
pub fn units<'a>(parts: &[&'a Part], mounts: &Mounts, scope: HookScope) -> Vec<Unit<'a>> {
    let pods_of = |part: &'a Part| {
        let claims = part.claims.iter();
        claims.filter_map(|claim| mounts.get(&claim.name)).flatten()
    };
    let mut by_pod = BTreeMap::<_, Vec<_>>::new();
    for &part in parts {
        for pod in pods_of(part) {
            by_pod.entry(pod).or_default().push(part);
        }
    }
    let (mut units, mut taken) = (Vec::new(), BTreeSet::new());
    for &first in parts {
        let mut unit = Unit::default();
        let mut reached = vec![first];
        if scope == HookScope::Run && taken.is_empty() {
            reached.extend(parts);
        }
        while let Some(part) = reached.pop() {
            if taken.insert(&part.name) {
                unit.parts.push(part);
                for pod in pods_of(part) {
                    unit.pods.insert(pod.clone());
                    reached.extend(by_pod.remove(pod).unwrap_or_default());
                }
            }
        }
        unit.parts.sort_by_key(|&part| &part.name);
        units.extend((!unit.parts.is_empty()).then_some(unit));
    }
    units
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_that_share_a_claim_are_one_unit() {
        let parts = ["a", "b", "c", "d", "e"].map(|name| {
            let claims = json!([{"name": name, "uid": name}]);
            json!({"name": name, "state": "Planned", "claims": claims})
        });
        let parts: Vec<Part> = serde_json::from_value(json!(parts)).unwrap();
        let mounts = json!({"a": ["p"], "b": ["r"], "c": ["q"], "e": ["p", "q"]});
        let mounts = serde_json::from_value(mounts).unwrap();
        let split = |scope| -> Vec<_> {
            let describe = |unit: Unit<'_>| {
                let parts = unit.parts.iter().map(|part| &part.name);
                parts
                    .chain(&unit.pods)
                    .map(Text::as_str)
                    .collect::<String>()
            };
            let parts: Vec<_> = parts.iter().collect();
            units(&parts, &mounts, scope)
                .into_iter()
                .map(describe)
                .collect()
        };
        assert_eq!(split(HookScope::Pod), ["acepq", "br", "d"]);
        assert_eq!(split(HookScope::Run), ["abcdepqr"]);
    }
}

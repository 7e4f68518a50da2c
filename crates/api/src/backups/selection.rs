//! Which claims a schedule selects.

use holdkeeper_core::selector_matches;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::k8s::Claim;
use crate::{Labels, Operator, Requirement, Selector, Text};

/// `storageClassNames` is held as a term of the selector with this key, since the released structs
/// cannot gain a field. No label can have such a key.
const STORAGE_CLASS: &str = "/spec/storageClassName";

/// Which claims of the namespace to back up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.claimSelector) != (has(self.allClaims) && self.allClaims)",
    "message": "give either claimSelector or allClaims: true",
}]))]
pub struct ClaimSelection {
    /// Selects claims of this namespace by their labels.
    pub claim_selector: Option<Selector>,
    /// Selects every claim of this namespace, in place of claimSelector.
    #[serde(default)]
    pub all_claims: bool,
}

impl ClaimSelection {
    /// Whether `claim` is selected, by its labels and its StorageClass.
    pub fn selects(&self, claim: &Claim) -> bool {
        let value = |key: &str| match key {
            STORAGE_CLASS => claim.class.as_deref(),
            label => claim.meta.labels.get(label),
        };
        let selector = self.claim_selector.as_ref();
        selector.map_or(self.all_claims, |it| selector_matches(it, value))
    }

    /// Whether these labels alone select a claim. Under `storageClassNames` they never do, so prefer
    /// [`Self::selects`].
    pub fn matches(&self, labels: &Labels) -> bool {
        let selector = self.claim_selector.as_ref();
        selector.map_or(self.all_claims, |selector| selector.matches(labels))
    }
}

// The selection of `spec.snapshots`, as it is written.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct WithClasses {
    #[serde(flatten)]
    claims: ClaimSelection,
    /// Narrows the selected claims to those of these StorageClasses. Omitted: any class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(min = 1, max = 64),
        inner(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))
    )]
    storage_class_names: Vec<Text>,
}

impl WithClasses {
    pub fn decode<'de, D: Deserializer<'de>>(from: D) -> Result<ClaimSelection, D::Error> {
        let Self {
            mut claims,
            storage_class_names: values,
        } = Self::deserialize(from)?;
        if !values.is_empty() {
            let selector = claims.claim_selector.get_or_insert_default();
            selector.match_expressions.push(Requirement {
                key: STORAGE_CLASS.into(),
                operator: Operator::In,
                values,
            });
        }
        Ok(claims)
    }

    pub fn encode<S: Serializer>(claims: &ClaimSelection, to: S) -> Result<S::Ok, S::Error> {
        let mut claims = claims.clone();
        let terms = claims.claim_selector.as_mut();
        let term = terms.and_then(|it| it.match_expressions.pop_if(|it| it.key == STORAGE_CLASS));
        if term.is_some() {
            claims.claim_selector.take_if(|it| it.is_empty());
        }
        let written = Self {
            claims,
            storage_class_names: term.map(|term| term.values).unwrap_or_default(),
        };
        written.serialize(to)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::backups::Snapshots;

    fn claim(app: &str, class: Option<&str>) -> Claim {
        let claim =
            json!({"metadata": {"labels": {"app": app}}, "spec": {"storageClassName": class}});
        serde_json::from_value(claim).unwrap()
    }

    #[test]
    fn storage_classes_narrow_a_selection_and_are_written_back_as_they_came() {
        let claims = [
            claim("db", Some("rbd")),
            claim("web", Some("rbd")),
            claim("db", Some("nfs")),
            claim("db", None),
        ];
        let db = json!({"matchLabels": {"app": "db"}});
        for (selector, classes, expected) in [
            (Value::Null, Value::Null, [true; 4]),
            (Value::Null, json!(["rbd"]), [true, true, false, false]),
            (db.clone(), Value::Null, [true, false, true, true]),
            (db, json!(["nfs", "rbd"]), [true, false, true, false]),
        ] {
            let mut written = json!({
                "claimSelector": selector, "allClaims": selector.is_null(),
                "maxConcurrent": 1, "volumeSnapshotClassName": null,
            });
            if !classes.is_null() {
                written["storageClassNames"] = classes;
            }
            let snapshots = Snapshots::deserialize(&written).unwrap();
            let selection = &snapshots.claims;
            let selected = claims.each_ref().map(|claim| selection.selects(claim));
            assert_eq!(selected, expected, "{written}");
            assert_eq!(json!(snapshots), written);
            // A caller that knows only the labels must not take a claim for backed up.
            let by_labels = |claim: &Claim| selection.matches(&claim.meta.labels);
            assert!(
                claims
                    .iter()
                    .all(|it| selection.selects(it) || !by_labels(it))
            );
        }
    }
}

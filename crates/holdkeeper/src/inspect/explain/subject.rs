//! Reads `KIND/NAME` in the spellings that kubectl takes.

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{BackupPolicySpec, BackupScheduleSpec, VolumeRestoreSpec};
use holdkeeper_api::fencing::{FenceRemediationSpec, FenceSpec, NodePowerSpec};
use holdkeeper_api::k8s::{Claim, Node, StatefulSet};
use holdkeeper_api::updates::UpdateGroupSpec;
use holdkeeper_api::volumes::PolicySpec;
use holdkeeper_api::{Kind, Spec, Text, View};

/// Each kind, with its short name in kubectl and the word that people use for it.
const KINDS: [(Kind, &str, &str); 11] = [
    (Node::KIND, "no", "node"),
    (Claim::KIND, "pvc", "claim"),
    (StatefulSet::KIND, "sts", "statefulset"),
    own::<PolicySpec>("policy"),
    own::<FenceSpec>("fence"),
    own::<NodePowerSpec>("power"),
    own::<FenceRemediationSpec>("remediation"),
    own::<BackupScheduleSpec>("schedule"),
    own::<BackupPolicySpec>("backup-policy"),
    own::<VolumeRestoreSpec>("restore"),
    own::<UpdateGroupSpec>("group"),
];

const fn own<S: Spec>(word: &'static str) -> (Kind, &'static str, &'static str) {
    (S::KIND, S::SHORT_NAME, word)
}

pub fn parse(object: &str, name: Option<&str>) -> anyhow::Result<(Kind, Text)> {
    let words: Vec<_> = object.split('/').chain(name).map(str::trim).collect();
    match words[..] {
        [kind, name] if !name.is_empty() => Ok((kind_named(kind)?, name.into())),
        _ => bail!("name one object as KIND/NAME, such as node/a, and its namespace with -n"),
    }
}

fn kind_named(text: &str) -> anyhow::Result<Kind> {
    let (word, group) = text
        .split_once('.')
        .map_or((text, None), |(word, group)| (word, Some(group)));
    let found = KINDS.iter().find(|(kind, short, common)| {
        let spellings = [kind.name, kind.plural, short, common];
        spellings
            .iter()
            .any(|spelling| spelling.eq_ignore_ascii_case(word))
            && group.is_none_or(|group| group.eq_ignore_ascii_case(kind.group))
    });
    found.map(|(kind, ..)| *kind).with_context(|| {
        let known = KINDS.map(|(kind, ..)| kind.name.to_lowercase()).join(", ");
        format!("cannot explain a {text:?}; the kinds are {known}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_as_people_type_it() {
        for (object, name, kind) in [
            ("node/a", None, "Node"),
            (" Nodes / a ", None, "Node"),
            ("PVC", Some("a"), "PersistentVolumeClaim"),
            ("claim/a", None, "PersistentVolumeClaim"),
            ("statefulset.apps/a", None, "StatefulSet"),
            ("hkvp/a", None, "VolumePolicy"),
            ("backupschedules.holdkeeper.dev/a", None, "BackupSchedule"),
        ] {
            let parsed = parse(object, name).unwrap();
            assert_eq!((parsed.0.name, parsed.1.as_str()), (kind, "a"), "{object}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_cure() {
        for (object, name, cure) in [
            ("node", None, "KIND/NAME"),
            ("node/", None, "KIND/NAME"),
            ("pvc/shop/data", None, "with -n"),
            ("node/a", Some("b"), "one object"),
            ("pod/a", None, "the kinds are node, "),
            ("schedule.velero.io/a", None, "the kinds are"),
        ] {
            let error = parse(object, name).unwrap_err().to_string();
            assert!(error.contains(cure), "{object}: {error}");
        }
    }
}

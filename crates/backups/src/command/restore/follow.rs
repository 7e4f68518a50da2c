//! `--wait`: prints what changes in a restore's status, until it has finished.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{RestorePhase, RestoredClaimState, VolumeRestore};
use holdkeeper_api::{Key, View, Wait};
use holdkeeper_runtime::Reader;

use crate::command::print::print_line;
use crate::restore::{RESTORE_DISABLED, UNDO_EXPIRED};

const POLL: Duration = Duration::from_millis(250);

pub async fn follow(reader: &Reader, asked: &VolumeRestore) -> anyhow::Result<()> {
    let wanted = if asked.spec.undo {
        RestorePhase::Undone
    } else {
        RestorePhase::Restored
    };
    let mut printed = BTreeSet::new();
    loop {
        tokio::time::sleep(POLL).await;
        let restore = match read(reader, asked.key()).await {
            // The restore goes on while the API server is away.
            Err(error) if error.downcast_ref().is_some_and(is_transient) => continue,
            restore => restore?,
        };
        let (common, details) = (&restore.status.standing, &restore.status.details);
        if restore.meta.uid != asked.meta.uid || restore.spec.undo != asked.spec.undo {
            bail!("someone has changed the VolumeRestore {}", asked.key());
        }
        if common.observed_generation < Some(asked.meta.lifecycle.generation) {
            continue;
        }
        let lines = lines_of(&restore);
        for line in lines.iter().filter(|line| !printed.contains(*line)) {
            print_line(line)?;
        }
        printed = lines.into_iter().collect();

        let is_final = |wait: &&Wait| wait.is(&UNDO_EXPIRED) || wait.is(&RESTORE_DISABLED);
        if details.phase == RestorePhase::Failed {
            bail!("the restore failed: {}", details.failure);
        } else if let Some(wait) = common.waits.iter().find(is_final) {
            bail!("{}: {}", wait.reason, wait.message);
        } else if details.phase == wanted && common.is_ready() {
            let ready = common.condition("Ready").map(|it| it.message.as_str());
            return print_line(&format!("done: {}", ready.unwrap_or_default()));
        }
    }
}

fn is_transient(error: &holdkeeper_runtime::Error) -> bool {
    matches!(error, holdkeeper_runtime::Error::Unanswered(_))
        || matches!(error.code(), Some(429 | 500..))
}

fn lines_of(restore: &VolumeRestore) -> Vec<String> {
    let (common, details) = (&restore.status.standing, &restore.status.details);
    let claims = details
        .claims
        .iter()
        .filter(|it| it.state != RestoredClaimState::Pending);
    let claims = claims.map(|claim| format!("  {}: {}", claim.name, claim.state));
    let waits = common.waits.iter().map(|wait| {
        let remedy = if wait.severity.needs_person() {
            &wait.remedy
        } else {
            ""
        };
        let subject = if wait.subject == restore.object_ref() {
            String::new()
        } else {
            format!("{}: ", wait.subject.name)
        };
        format!("  {}: {subject}{}. {remedy}", wait.reason, wait.message)
            .trim_end()
            .to_owned()
    });
    [details.phase.to_string()]
        .into_iter()
        .chain(claims)
        .chain(waits)
        .collect()
}

pub async fn read(reader: &Reader, key: &Key) -> anyhow::Result<VolumeRestore> {
    reader.get(key).await?.with_context(|| {
        format!(
            "there is no VolumeRestore {} in the namespace {}",
            key.name, key.namespace
        )
    })
}

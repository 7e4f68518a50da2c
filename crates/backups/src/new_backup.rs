//! A backup that is yet to be created.

use holdkeeper_api::backups::BackupKind;
use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::Write;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct NewBackup {
    pub kind: BackupKind,
    pub key: Key,
    pub manifest: Value,
    /// The claims that it is a snapshot of.
    pub claims: Vec<Text>,
}

impl NewBackup {
    pub fn create(&self) -> Write {
        Write::create(self.kind.api(), &self.key, self.manifest.clone())
    }
}

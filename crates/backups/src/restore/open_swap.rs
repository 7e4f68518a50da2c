//! The swaps that are under way, for commands that run without the controller.

use holdkeeper_api::Key;
use holdkeeper_runtime::{Error, Reader};

use super::journal::Journal;
use super::record::Record;

/// A restore in place, or its undo, whose journal exists. Its StatefulSet may be stopped.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenSwap {
    /// The VolumeRestore, which may be gone.
    pub restore: Key,
    /// The StatefulSet whose volumes are swapped.
    pub stateful_set: Key,
}

impl OpenSwap {
    /// Reads the journals in the controller's namespace, whatever their format.
    pub async fn list(reader: &Reader) -> Result<Vec<Self>, Error> {
        let query = reader.extent_of::<Record<Journal>>();
        let journals = reader.list::<Record<Journal>>(&query).await?;
        let swaps = journals.into_iter().map(|journal| Self {
            restore: journal.restore,
            stateful_set: journal.stateful_set,
        });
        Ok(swaps.collect())
    }
}

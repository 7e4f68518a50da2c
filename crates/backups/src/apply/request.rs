//! The create request for a backup, and the errors that concern only one object.

use holdkeeper_runtime::{Context, Error, Write};

use crate::step::NewBackup;

pub async fn create(backup: &NewBackup, context: &Context) -> Result<(), Error> {
    let write = Write::create(backup.kind.api(), &backup.key, backup.manifest.clone());
    context.client.write(write).await.map(drop)
}

/// Whether the status is 403 Forbidden, 400 BadRequest or 422 Invalid. Such an error is about one
/// object, so a request for the next may succeed.
pub fn is_forbidden_or_invalid(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 422))
}

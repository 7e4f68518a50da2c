//! The flags that allow a restore. The chart grants the rights that it needs only with them.

use holdkeeper_api::backups::{RestoreMethod, VolumeRestore};
use holdkeeper_api::{AnyFlag, Flags, Key, View, Wait};

use super::reasons;
use crate::flags::{RESTORE, RESTORE_IN_PLACE};

/// Whether the flags allow `method`, or for `None` any restore at all.
pub fn allow(flags: &Flags, method: Option<RestoreMethod>) -> bool {
    check(&Key::default(), flags, method).is_ok()
}

/// The same, with the wait of `restore` if they do not.
pub fn check(restore: &Key, flags: &Flags, method: Option<RestoreMethod>) -> Result<(), Wait> {
    let in_place = (method == Some(RestoreMethod::Swap)).then_some(&RESTORE_IN_PLACE);
    for flag in [&RESTORE].into_iter().chain(in_place) {
        if !flags
            .get(flag)
            .map_err(|it| it.holding_up(VolumeRestore::KIND.object(restore)))?
        {
            let message = format!("the flag {} is off", flag.key());
            return Err(
                reasons::RESTORE_DISABLED.wait(VolumeRestore::KIND.object(restore), message)
            );
        }
    }
    Ok(())
}

//! The status lines of `agent` and `maintain`.

use std::io::Write as _;

use holdkeeper_runtime::{Error, OutputArgs};

/// Prints a status line to standard error, unless it equals the last one.
#[derive(Default)]
pub struct StatusPrinter(String);

impl StatusPrinter {
    pub fn print(&mut self, status: &str) {
        if self.0 != status {
            // A closed pipe must not end an update half way.
            let _ = writeln!(std::io::stderr(), "{}", OutputArgs::plain_line(status));
            status.clone_into(&mut self.0);
        }
    }

    /// Returns `Ok` for a conflict, a timeout, a 429 or a 5xx, which a retry may cure.
    pub fn ignore_transient(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        match error.downcast_ref::<Error>() {
            Some(cause) if cause.is_stale() => {}
            Some(cause)
                if matches!(cause, Error::Unanswered(_))
                    || matches!(cause.code(), Some(429 | 500..)) =>
            {
                self.print(&format!("retrying: {error:#}"));
            }
            _ => return Err(error),
        }
        Ok(())
    }
}

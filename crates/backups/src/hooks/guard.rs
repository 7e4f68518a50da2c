//! The command line that runs a hook under `guard.sh`, and the lines that it prints.

use std::time::Duration;

const SCRIPT: &str = include_str!("guard.sh");

/// How long after its timer the guard may take to end a command that hangs.
pub const GRACE: Duration = Duration::from_secs(3);

/// One line from the guard. `guard.sh` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardLine {
    Started,
    Ready,
    Failed(i32),
    Released,
    Expired,
    Aborted,
    Ended(i32),
}

impl GuardLine {
    pub fn parse(line: &str) -> Option<Self> {
        let words = line.trim().strip_prefix("holdkeeper: ")?;
        Some(match words.split_once(' ').unwrap_or((words, "")) {
            ("started", "") => Self::Started,
            ("ready", "") => Self::Ready,
            ("failed", code) => Self::Failed(code.parse().ok()?),
            ("released", "") => Self::Released,
            ("expired", "") => Self::Expired,
            ("aborted", "") => Self::Aborted,
            ("ended", code) => Self::Ended(code.parse().ok()?),
            _ => return None,
        })
    }
}

pub fn for_pair(limit: Duration, before: &[String], after: &[String]) -> Vec<String> {
    command(limit, before.len().to_string(), &[before, after].concat())
}

pub fn for_session(limit: Duration, session: &[String]) -> Vec<String> {
    command(limit, "session".to_owned(), session)
}

/// The hook's words are arguments, so the shell never parses them.
fn command(limit: Duration, mode: String, words: &[String]) -> Vec<String> {
    // The script travels in the URL, which the API server's audit log records.
    let lines = SCRIPT.lines().map(str::trim);
    let code: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let shell = ["sh", "-c", &code.join("\n"), "holdkeeper-guard"].map(str::to_owned);
    let settings = [limit.as_secs().to_string(), mode];
    [&shell[..], &settings, words].concat()
}

#[cfg(test)]
mod tests;

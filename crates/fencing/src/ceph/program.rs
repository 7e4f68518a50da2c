//! Runs `ceph` or `rbd` without a shell, with a timeout, and with the key in a private file.

use std::env;
use std::io::{self, ErrorKind, Write};
use std::process::{Output, Stdio};
use std::time::Duration;

use holdkeeper_api::{TimeSpan, truncate};
use serde::de::DeserializeOwned;
use tokio::process::Command;

use super::credentials::Credentials;
use super::error::CephError;

/// The programs exit with an errno: these are EPERM and EACCES.
const DENIED: [i32; 2] = [1, 13];

/// Fails unless `program` is on PATH.
pub(super) fn find(program: &'static str) -> Result<(), CephError> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|folder| folder.join(program).is_file());
    found.then_some(()).ok_or(CephError::NoProgram(program))
}

pub(super) async fn run(
    program: &'static str,
    command: &[&str],
    credentials: &Credentials,
    timeout: Duration,
) -> Result<Vec<u8>, CephError> {
    let failed = |cause| failure(program, command, cause);
    let output = match tokio::time::timeout(timeout, spawn(program, command, credentials)).await {
        Ok(output) => output?,
        Err(_) => return Err(failed(format!("no answer within {}", TimeSpan(timeout)))),
    };
    if output.status.success() {
        return Ok(output.stdout);
    }
    let cause = cause(&output);
    let denied = output.status.code().is_some_and(|c| DENIED.contains(&c))
        && ["denied", "not permitted"]
            .iter()
            .any(|w| cause.contains(w));
    Err(if denied {
        CephError::Denied {
            operation: operation(program, command),
        }
    } else {
        failed(cause)
    })
}

pub(super) fn decode<T: DeserializeOwned>(
    program: &'static str,
    command: &[&str],
    output: &[u8],
) -> Result<T, CephError> {
    serde_json::from_slice(&without_infinities(output))
        .map_err(|_| failure(program, command, "its output is not as expected".into()))
}

/// Replaces a bare `inf` or `nan` by `null`. Ceph 18 prints them for some of a pool's scores.
fn without_infinities(mut rest: &[u8]) -> Vec<u8> {
    const WORDS: [&[u8]; 4] = [b"inf", b"-inf", b"nan", b"-nan"];
    let mut json = Vec::with_capacity(rest.len());
    let (mut quoted, mut escaped) = (false, false);
    while let Some((&byte, tail)) = rest.split_first() {
        if !quoted && let Some(tail) = WORDS.iter().find_map(|word| rest.strip_prefix(*word)) {
            json.extend(b"null");
            rest = tail;
            continue;
        }
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        json.push(byte);
        rest = tail;
    }
    json
}

async fn spawn(
    program: &'static str,
    command: &[&str],
    credentials: &Credentials,
) -> Result<Output, CephError> {
    let failed = |what, error: io::Error| {
        failure(program, command, format!("cannot {what}: {}", error.kind()))
    };
    // Readable by us alone, and removed on return.
    let keyfile = tempfile::NamedTempFile::new()
        .and_then(|mut file| file.write_all(credentials.key.as_bytes()).map(|()| file))
        .map_err(|error| failed("write a temporary file", error))?;
    Command::new(program)
        .args(["--conf=/dev/null", "--keyring=/dev/null"])
        .arg(format!("--keyfile={}", keyfile.path().display()))
        .arg(format!("--id={}", credentials.user))
        .arg(format!("--mon-host={}", credentials.monitors.join(",")))
        .args(command)
        .arg("--format=json")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => CephError::NoProgram(program),
            _ => failed("start it", error),
        })
}

/// The last line of stderr that is not from Ceph's log. Log lines start with a time, which would
/// change the status at every retry, and they may quote the key.
fn cause(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let mut lines = text.lines().map(str::trim);
    let last = lines.rfind(|line| line.starts_with(|c: char| !c.is_ascii_digit()));
    last.map_or_else(
        || output.status.to_string(),
        |line| truncate(line.replace(char::is_control, " "), 200),
    )
}

fn operation(program: &str, command: &[&str]) -> String {
    format!("{program} {}", command.join(" "))
}

fn failure(program: &str, command: &[&str], cause: String) -> CephError {
    CephError::Failed {
        operation: operation(program, command),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_infinities_are_replaced() {
        let printed = br#"{"inf": [inf, -inf, nan, -nan, -1], "a\"nan\\": inf}"#;
        let mended = br#"{"inf": [null, null, null, null, -1], "a\"nan\\": null}"#;
        assert_eq!(without_infinities(printed), mended);
    }
}

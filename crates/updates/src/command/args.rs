//! Parses the arguments that `agent` and `maintain` share.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Context as _;
use holdkeeper_api::TimeSpan;

/// Builds a command from a program and its arguments, without a shell.
pub fn program(words: &[OsString]) -> anyhow::Result<tokio::process::Command> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments);
    Ok(command)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let span = TimeSpan::try_from(text.to_owned()).map_err(|error| error.to_string())?;
    Ok(span.0)
}

pub fn period(text: &str) -> Result<Duration, String> {
    let period = duration(text)?;
    let fits = (Duration::from_millis(10)..=Duration::from_hours(24)).contains(&period);
    fits.then_some(period)
        .ok_or_else(|| "must be between 10ms and 24h".to_owned())
}

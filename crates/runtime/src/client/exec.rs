//! Commands in pods.

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use holdkeeper_api::k8s::Pod;
use holdkeeper_api::{Key, View};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncWriteExt, SimplexStream, WriteHalf};
use tokio_util::io::ReaderStream;

use super::Client;
use crate::error::Error;

/// A command that runs in a container. Dropping this closes the connection, but does not end the
/// command.
pub struct Exec {
    stdin: Option<WriteHalf<SimplexStream>>,
    events: BoxStream<'static, ExecEvent>,
    _connection: AttachedProcess,
}

/// What a command did next.
#[derive(Debug)]
#[non_exhaustive]
pub enum ExecEvent {
    /// It wrote to its standard output.
    Stdout(Bytes),
    /// It wrote to its standard error.
    Stderr(Bytes),
    /// The last event.
    Ended(ExecEnd),
}

/// How an exec ended. The server's message is left out, since it quotes the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecEnd {
    /// The command exited with this code.
    Exited(i32),
    /// The container has no such program.
    NotFound,
    /// The container runtime reported another error.
    Failed,
    /// The stream ended without a status. The command may still be running.
    Lost,
}

impl Client {
    /// Starts `command` in a container, with no shell. Like a write, it is refused unless this process
    /// leads. There is no precondition on the pod's UID.
    pub async fn exec(
        &self,
        pod: &Key,
        container: &str,
        command: &[String],
        stdin: bool,
    ) -> Result<Exec, Error> {
        let params = AttachParams::default().container(container).stdin(stdin);
        let api = self.api_for(&Pod::KIND, pod)?;
        let started = api.exec(&pod.name, command, &params).await;
        let mut process = started.map_err(|error| Error::from_kube(&Pod::KIND, error))?;
        let output = stream::select(
            chunks(process.stdout()).map(ExecEvent::Stdout),
            chunks(process.stderr()).map(ExecEvent::Stderr),
        );
        let end = stream::iter(process.take_status())
            .then(|status| status.map(|status| ExecEvent::Ended(ExecEnd::of(status))));
        Ok(Exec {
            stdin: process.stdin(),
            events: output.chain(end).boxed(),
            _connection: process,
        })
    }
}

impl Exec {
    /// The next event. No event is lost if the future is dropped. Output that is not read holds the
    /// command up.
    pub async fn next(&mut self) -> ExecEvent {
        let event = self.events.next().await;
        event.unwrap_or(ExecEvent::Ended(ExecEnd::Lost))
    }

    /// Writes a short line to the command's standard input. A lost connection shows in [`Self::next`].
    pub async fn send_line(&mut self, line: &str) {
        if let Some(stdin) = &mut self.stdin {
            let _ = stdin.write_all(format!("{line}\n").as_bytes()).await;
        }
    }
}

impl ExecEnd {
    fn of(status: Option<Status>) -> Self {
        let Some(status) = status else {
            return Self::Lost;
        };
        if status.status.as_deref() == Some("Success") {
            return Self::Exited(0);
        }
        let causes = status.details.and_then(|details| details.causes);
        let mut causes = causes.into_iter().flatten();
        let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        let message = status.message.unwrap_or_default();
        match code.and_then(|cause| cause.message?.parse().ok()) {
            Some(code) if code != 0 => Self::Exited(code),
            // runc's words. The Status has no cause for this.
            _ if message.contains("executable file not found") => Self::NotFound,
            _ => Self::Failed,
        }
    }
}

fn chunks(reader: Option<impl AsyncRead + Send + 'static>) -> BoxStream<'static, Bytes> {
    let chunks = stream::iter(reader).flat_map(ReaderStream::new);
    chunks.filter_map(|chunk| async { chunk.ok() }).boxed()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_status_of_success_is_a_success() {
        let exit = json!({"causes": [{"reason": "ExitCode", "message": "3"}]});
        let missing = r#"exec: "sh": executable file not found in $PATH"#;
        for (status, expected) in [
            (json!({"status": "Success"}), ExecEnd::Exited(0)),
            (
                json!({"status": "Failure", "details": exit}),
                ExecEnd::Exited(3),
            ),
            (
                json!({"status": "Failure", "message": missing}),
                ExecEnd::NotFound,
            ),
            (json!({}), ExecEnd::Failed),
            (Value::Null, ExecEnd::Lost),
        ] {
            assert_eq!(
                ExecEnd::of(serde_json::from_value(status).unwrap()),
                expected
            );
        }
    }
}

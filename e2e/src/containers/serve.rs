//! The kubelet's `/exec/NAMESPACE/POD/CONTAINER`, in the protocol `v5.channel.k8s.io`.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use futures::{SinkExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio_rustls::server::TlsStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::{WebSocketStream, accept_hdr_async};

use super::State;
use crate::transport::Error;
use crate::usage::acceptor;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;

type Socket = WebSocketStream<TlsStream<TcpStream>>;

pub(super) async fn accept(listener: TcpListener, host: IpAddr, state: Arc<State>) {
    let tls = acceptor(host);
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let (handshake, state) = (tls.accept(socket), state.clone());
        tokio::spawn(async move { serve(handshake.await?, &state).await });
    }
}

async fn serve(connection: TlsStream<TcpStream>, state: &State) -> Result<(), Error> {
    let mut uri = http::Uri::default();
    let upgrade = |request: &Request, mut response: Response| {
        uri = request.uri().clone();
        let protocol = http::HeaderValue::from_static("v5.channel.k8s.io");
        response
            .headers_mut()
            .insert(http::header::SEC_WEBSOCKET_PROTOCOL, protocol);
        Ok(response)
    };
    let mut socket = Some(accept_hdr_async(connection, upgrade).await?);
    let pod = uri.path().split('/').nth(3).unwrap_or_default();
    let status = if let Ok(child) = spawn(pod, uri.query().unwrap_or_default(), state) {
        let id = child.id().unwrap_or_default();
        state.running.lock().insert(id, pod.to_owned());
        let exit = relay(child, &mut socket, state).await;
        state.running.lock().remove(&id);
        status_of(exit?)
    } else {
        let message = "OCI runtime exec failed: exec: executable file not found in $PATH";
        json!({"status": "Failure", "reason": "InternalError", "message": message})
    };
    if let Some(mut socket) = socket {
        socket
            .send(frame(STATUS, status.to_string().as_bytes()))
            .await?;
        socket.close(None).await?;
    }
    Ok(())
}

fn spawn(pod: &str, query: &str, state: &State) -> io::Result<Child> {
    let values = |wanted: &'static str| {
        let pairs = form_urlencoded::parse(query.as_bytes());
        pairs.filter_map(move |(key, value)| (key == wanted).then(|| value.into_owned()))
    };
    let program = values("command").next().unwrap_or_default();
    if program == "sh" && state.without_shell.lock().contains(pod) {
        return Err(ErrorKind::NotFound.into());
    }
    let has_stdin = values("input").any(|value| value == "1");
    Command::new(program)
        .args(values("command").skip(1))
        .current_dir(&state.dir)
        .env("POD", pod)
        .process_group(0)
        .stdin(if has_stdin {
            Stdio::piped()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// Runs the process to its end. `socket` becomes `None` if the connection is lost.
async fn relay(
    mut child: Child,
    socket: &mut Option<Socket>,
    state: &State,
) -> io::Result<ExitStatus> {
    let mut stdin = child.stdin.take();
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let output = stream::select(frames(STDOUT, stdout), frames(STDERR, stderr));
    let (mut output, mut cuts) = (Box::pin(output), state.cuts.subscribe());
    while let Some(open) = socket {
        let is_connected = tokio::select! {
            frame = output.next() => match frame {
                Some(frame) => open.send(frame).await.is_ok(),
                None => return child.wait().await,
            },
            message = open.next() => match message {
                Some(Ok(Message::Binary(bytes))) => {
                    match (&bytes[..], &mut stdin) {
                        ([STDIN, data @ ..], Some(stdin)) => drop(stdin.write_all(data).await),
                        ([CLOSE, STDIN], _) => stdin = None,
                        _ => {}
                    }
                    true
                }
                other => matches!(other, Some(Ok(_))),
            },
            _ = cuts.changed() => false,
        };
        if !is_connected {
            *socket = None;
        }
    }
    let _kept = stdin.filter(|_| *state.keeps_stdin.lock());
    while output.next().await.is_some() {}
    child.wait().await
}

fn frames(
    channel: u8,
    pipe: Option<impl AsyncRead + Unpin>,
) -> impl futures::Stream<Item = Message> {
    stream::unfold(pipe, move |pipe| async move {
        let (mut pipe, mut chunk) = (pipe?, Vec::with_capacity(32 * 1024));
        let read = pipe.read_buf(&mut chunk).await.ok()?;
        (read > 0).then(|| (frame(channel, &chunk), Some(pipe)))
    })
}

fn frame(channel: u8, data: &[u8]) -> Message {
    Message::binary([&[channel], data].concat())
}

fn status_of(exit: ExitStatus) -> Value {
    match exit.code().or(exit.signal().map(|signal| 128 + signal)) {
        Some(0) => json!({"status": "Success"}),
        code => {
            let cause = json!({"reason": "ExitCode", "message": code.unwrap_or(1).to_string()});
            json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": [cause]}})
        }
    }
}

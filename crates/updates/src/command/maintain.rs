//! `holdkeeper maintain`.

use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::updates::handshake::{self, Handshake};
use holdkeeper_api::{Area, View};
use holdkeeper_runtime::{Client, FlagSource, Query};

use super::args::{duration, period, program};
use super::interrupts::Interrupts;
use super::status_printer::StatusPrinter;
use crate::requester::{self, HandshakeState, read_node};

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;
/// What `timeout` exits with.
const TIMED_OUT: u8 = 124;
/// How long to keep trying to withdraw a request that has timed out, or to report a failure.
const REPORT_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The node to take out of service
    node: String,
    /// The request's token. Give that of a failed run to go on with it [default: a new one]
    #[arg(long, value_parser = token)]
    token: Option<String>,
    /// How often to look for the grant
    #[arg(long, default_value = "1s", value_parser = period, value_name = "DURATION")]
    poll: Duration,
    /// How long to wait for the grant before withdrawing the request. 0 waits for ever
    #[arg(long, default_value = "0", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
    /// What to run once the node is drained. If it fails, the node stays held
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn token(text: &str) -> Result<String, String> {
    let valid = handshake::is_valid_token(text).then(|| text.to_owned());
    valid.ok_or_else(|| format!("must have 1 to {} bytes", handshake::MAX_TOKEN_BYTES))
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<ExitCode> {
    let name = &options.node;
    let token = options
        .token
        .clone()
        .unwrap_or_else(|| requester::new_token("maintain-"));
    let mut run = Maintenance {
        client,
        options,
        token: &token,
        printer: StatusPrinter::default(),
        interrupts: Interrupts::catch()?,
        asked: false,
    };
    // Fail at once if the cluster is unreachable. After this read, such errors are retried.
    let node = read_node(client, name).await?;
    // An existing grant can be used even if the controller is off.
    if HandshakeState::of(&node) != HandshakeState::Granted(&token)
        && let Some(cause) = FlagSource::inactivity(client, Area::Updates).await
    {
        bail!("{name} would never be granted: {cause}");
    }

    let limit = Some(options.timeout).filter(|limit| !limit.is_zero());
    let ending = match run.until(Maintenance::is_granted, limit).await? {
        // A Ctrl-C that came during the last read still counts as before the grant.
        PollOutcome::Reached if !run.interrupts.within(Duration::ZERO).await => None,
        PollOutcome::Reached | PollOutcome::Interrupted => Some(("interrupted", INTERRUPTED, None)),
        PollOutcome::TimedOut => Some((
            "not granted within --timeout",
            TIMED_OUT,
            Some(REPORT_TIMEOUT),
        )),
    };
    if let Some((cause, code, limit)) = ending {
        let withdrawn = run.until(Maintenance::withdraw, limit).await? == PollOutcome::Reached;
        anyhow::ensure!(withdrawn, "{cause}; the request {token:?} may still stand");
        run.printer
            .print(&format!("{cause}; the request is withdrawn"));
        return Ok(code.into());
    }
    run.printer
        .print(&format!("{name} is granted; running the command"));
    let held = format!("{name} stays held; to go on, run again with --token {token}");
    let status = program(&options.command)?.status().await;
    if !status.as_ref().is_ok_and(ExitStatus::success) {
        let reported = run.until(Maintenance::report_failed, Some(REPORT_TIMEOUT));
        if !matches!(reported.await, Ok(PollOutcome::Reached)) {
            run.printer
                .print("could not report the failure on the Node");
        }
    }
    let status = status.with_context(|| format!("{held}: cannot run the command"))?;
    if !status.success() {
        run.printer
            .print(&format!("the command failed ({status}), so {held}"));
        let code = status.code().and_then(|code| u8::try_from(code).ok());
        return Ok(code.map_or(ExitCode::FAILURE, ExitCode::from));
    }
    let reported = run
        .until(Maintenance::report_done, None)
        .await
        .context(held.clone())?;
    anyhow::ensure!(reported == PollOutcome::Reached, "interrupted, so {held}");
    run.printer.print(&format!(
        "{name} is done; it stays cordoned until it is Ready and its kubelet shows life"
    ));
    Ok(ExitCode::SUCCESS)
}

#[derive(PartialEq)]
enum PollOutcome {
    Reached,
    Interrupted,
    TimedOut,
}

struct Maintenance<'a> {
    client: &'a Client,
    options: &'a Options,
    token: &'a str,
    printer: StatusPrinter,
    interrupts: Interrupts,
    /// Whether the Node has been seen with our request.
    asked: bool,
}

impl Maintenance<'_> {
    /// Reads the Node and calls `attempt`, until that returns true. A running attempt is never
    /// cancelled, so no write lands after this returns.
    async fn until(
        &mut self,
        attempt: impl AsyncFn(&mut Self, &Node) -> anyhow::Result<bool>,
        limit: Option<Duration>,
    ) -> anyhow::Result<PollOutcome> {
        let started = Instant::now();
        loop {
            let answer = match read_node(self.client, &self.options.node).await {
                Ok(node) => attempt(self, &node).await,
                Err(error) => Err(error),
            };
            match answer {
                Ok(true) => return Ok(PollOutcome::Reached),
                Ok(false) => {}
                Err(error) => self.printer.ignore_transient(error)?,
            }
            let left = limit.map_or(Duration::MAX, |it| it.saturating_sub(started.elapsed()));
            if left.is_zero() {
                return Ok(PollOutcome::TimedOut);
            }
            if self.interrupts.within(self.options.poll.min(left)).await {
                return Ok(PollOutcome::Interrupted);
            }
        }
    }

    async fn is_granted(&mut self, node: &Node) -> anyhow::Result<bool> {
        let name = node.name();
        match HandshakeState::of(node) {
            HandshakeState::Granted(token) if token == self.token => return Ok(true),
            HandshakeState::Requested(token) if token == self.token => {
                self.asked = true;
                let cause = self.cause(node).await;
                self.printer.print(&format!("waiting for {name}: {cause}"));
            }
            _ if self.asked => bail!("someone else ended the request for {name}"),
            HandshakeState::Requested(other) | HandshakeState::Granted(other) => {
                bail!(
                    "{name} already has the request {other:?}; wait for it, or go on with it by --token"
                )
            }
            HandshakeState::Closing => self
                .printer
                .print(&format!("waiting for {name}: its last update is settling")),
            HandshakeState::Free => {
                requester::request(self.client, node, self.token).await?;
                self.asked = true;
                self.printer
                    .print(&format!("asked for {name} with the token {}", self.token));
            }
        }
        Ok(false)
    }

    /// Why the node waits, from the status of its NodeUpdateGroups.
    async fn cause(&self, node: &Node) -> String {
        let groups = match self.client.list::<UpdateGroup>(&Query::all()).await {
            Ok(groups) => groups,
            Err(error) => return format!("cannot read why ({error})"),
        };
        let mut own = groups
            .iter()
            .filter(|group| group.spec.selects(node))
            .peekable();
        if own.peek().is_none() {
            return "no NodeUpdateGroup selects it".to_owned();
        }
        let mut waits = own.flat_map(|group| &group.status.standing.waits);
        waits
            .find(|wait| wait.subject == node.object_ref())
            .map_or_else(
                || "in the queue".to_owned(),
                |wait| format!("{} ({})", wait.message, wait.reason),
            )
    }

    async fn withdraw(&mut self, node: &Node) -> anyhow::Result<bool> {
        if Handshake::of(node).requested == Some(self.token) {
            requester::withdraw(self.client, node).await?;
        }
        Ok(true)
    }

    async fn report_failed(&mut self, node: &Node) -> anyhow::Result<bool> {
        if Handshake::of(node).granted == Some(self.token) {
            requester::report_failed(self.client, node, self.token).await?;
        }
        Ok(true)
    }

    async fn report_done(&mut self, node: &Node) -> anyhow::Result<bool> {
        if Handshake::of(node).granted == Some(self.token) {
            requester::report_done(self.client, node, self.token).await?;
        }
        Ok(true)
    }
}

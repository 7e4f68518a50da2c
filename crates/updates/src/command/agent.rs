//! `holdkeeper agent`.
//!
//! Its token holds the boot ID, so it needs no state of its own to tell a reboot from a restart.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::Context as _;
use holdkeeper_api::digest;
use holdkeeper_api::updates::handshake::{self, MAX_FUTILE_REBOOTS};
use holdkeeper_runtime::Client;

use super::args::{period, program};
use super::interrupts::Interrupts;
use super::status_printer::StatusPrinter;
use crate::requester::{self, HandshakeState, read_node};

const TOKEN_PREFIX: &str = "agent-";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The name of this machine's Node
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node: String,
    /// A reboot is needed while this file exists
    #[arg(long, default_value = "/var/run/reboot-required", value_name = "FILE")]
    sentinel: PathBuf,
    /// Asks this program in place of the file
    #[arg(long, conflicts_with = "sentinel", value_name = "PROGRAM")]
    sentinel_command: Option<OsString>,
    /// An argument of that program; repeat it for more
    #[arg(
        long,
        requires = "sentinel_command",
        allow_hyphen_values = true,
        value_name = "ARG"
    )]
    sentinel_arg: Vec<OsString>,
    /// The exit code by which that program says that a reboot is needed
    #[arg(long, default_value_t = 0, value_name = "CODE")]
    sentinel_exit_code: u8,
    /// How long that program may take
    #[arg(long, default_value = "1m", value_parser = period, value_name = "DURATION")]
    sentinel_timeout: Duration,
    /// A file whose contents change at every boot
    #[arg(
        long,
        default_value = "/proc/sys/kernel/random/boot_id",
        value_name = "FILE"
    )]
    boot_id_file: PathBuf,
    /// How often to look at the sentinel, and at a request that is under way
    #[arg(long, default_value = "30s", value_parser = period, value_name = "DURATION")]
    poll: Duration,
    /// The reboot command and its arguments, such as `systemctl reboot`
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let mut agent = Agent {
        client,
        options,
        printer: StatusPrinter::default(),
        idle: false,
        rebooting: None,
    };
    // Exit at once on a bad boot ID file or node name. Later failures are retried.
    agent.boot_prefix().await?;
    if let Err(error) = read_node(client, &options.node).await {
        agent.printer.ignore_transient(error)?;
    }
    loop {
        let round = async {
            if let Err(error) = agent.poll_once().await
                && let Err(error) = agent.printer.ignore_transient(error)
            {
                agent.printer.print(&format!("retrying: {error:#}"));
            }
            tokio::time::sleep(options.poll).await;
        };
        tokio::select! {
            () = round => {}
            // Keep the request, since the reboot itself stops the agent with a signal.
            () = interrupts.next() => return Ok(ExitCode::SUCCESS),
        }
    }
}

struct Agent<'a> {
    client: &'a Client,
    options: &'a Options,
    printer: StatusPrinter,
    /// Whether the Node is known to carry no request of ours, so that it need not be read.
    idle: bool,
    /// The token for which the reboot command has succeeded.
    rebooting: Option<String>,
}

impl Agent<'_> {
    async fn poll_once(&mut self) -> anyhow::Result<()> {
        // The error is handled later, so that a rebooted node reports done even if the sentinel fails.
        let needed = self.is_reboot_needed().await;
        if self.idle && matches!(needed, Ok(false)) {
            return Ok(());
        }
        self.idle = false;
        let client = self.client;
        let this_boot = self.boot_prefix().await?;
        let node = read_node(client, &self.options.node).await?;
        let futile = handshake::futile_reboots(&node);
        let status = match HandshakeState::of(&node) {
            HandshakeState::Granted(token) if token.starts_with(&this_boot) => {
                return self.reboot(token).await;
            }
            HandshakeState::Requested(token) if token.starts_with(&this_boot) => {
                if needed? {
                    "waiting for the grant"
                } else {
                    requester::withdraw(client, &node).await?;
                    "withdrew the request"
                }
            }
            HandshakeState::Requested(token) | HandshakeState::Granted(token)
                if token.starts_with(TOKEN_PREFIX) =>
            {
                let futile = match needed {
                    Ok(true) => futile.saturating_add(1),
                    Ok(false) => 0,
                    Err(_) => futile,
                };
                requester::report_reboot(client, &node, token, futile).await?;
                "the node has rebooted; reported done"
            }
            state => match (needed?, state) {
                (false, _) => {
                    if futile > 0 {
                        requester::clear_futile_reboots(client, &node).await?;
                    }
                    self.idle = true;
                    "no reboot is needed"
                }
                (true, _) if futile >= MAX_FUTILE_REBOOTS => {
                    "asking for no more reboots, since the last ones did not clear the sentinel; \
                     mend it, or remove the annotation update.holdkeeper.dev/futile-reboots"
                }
                (true, HandshakeState::Free) => {
                    requester::request(client, &node, &requester::new_token(&this_boot)).await?;
                    "asked for a reboot"
                }
                (true, _) => "waiting for another update of this node to end",
            },
        };
        self.printer.print(status);
        Ok(())
    }

    /// Runs the command whatever the sentinel says by now: a shutdown may already have removed it.
    async fn reboot(&mut self, token: &str) -> anyhow::Result<()> {
        if self.rebooting.as_deref() != Some(token) {
            self.printer.print("granted; running the reboot command");
            let status = program(&self.options.command)?
                .stdin(Stdio::null())
                .status()
                .await;
            let status = status.context("cannot run the reboot command")?;
            anyhow::ensure!(status.success(), "the reboot command failed ({status})");
            self.rebooting = Some(token.to_owned());
        }
        self.printer.print("waiting for the reboot");
        Ok(())
    }

    /// The prefix of every token that is issued during this boot.
    async fn boot_prefix(&self) -> anyhow::Result<String> {
        let file = &self.options.boot_id_file;
        let id = tokio::fs::read_to_string(file).await;
        let id = id.with_context(|| format!("cannot read --boot-id-file {}", file.display()))?;
        anyhow::ensure!(
            !id.trim().is_empty(),
            "--boot-id-file {} is empty",
            file.display()
        );
        Ok(format!("{TOKEN_PREFIX}{}-", digest(id.trim(), 16)))
    }

    async fn is_reboot_needed(&self) -> anyhow::Result<bool> {
        let options = self.options;
        let Some(program) = &options.sentinel_command else {
            let exists = tokio::fs::try_exists(&options.sentinel).await;
            return exists
                .with_context(|| format!("cannot look for {}", options.sentinel.display()));
        };
        let mut command = tokio::process::Command::new(program);
        command
            .args(&options.sentinel_arg)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .kill_on_drop(true);
        let status = tokio::time::timeout(options.sentinel_timeout, command.status())
            .await
            .context("the sentinel command outlasted --sentinel-timeout")?
            .context("cannot run the sentinel command")?;
        Ok(status.code() == Some(options.sentinel_exit_code.into()))
    }
}

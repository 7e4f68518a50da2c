//! `holdkeeper on-host`, through which the agent's pod reaches the node's programs from an image
//! that has neither `chroot` nor `nsenter`.

use std::ffi::OsString;
use std::os::unix::fs::chroot;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// The shell's code for a missing command. Not 1, which a sentinel command may use to ask for a reboot.
const CANNOT_RUN: u8 = 127;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The node's root folder; the default is right in a privileged pod with hostPID
    #[arg(long, default_value = "/proc/1/root", value_name = "DIR")]
    root: PathBuf,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Replaces this process, so it returns only if it fails.
pub fn run(Options { root, command }: Options) -> ExitCode {
    let mut words = command.iter();
    let program = words.next().cloned().unwrap_or_default();
    let error = match chroot(&root) {
        Ok(()) => Command::new(&program).args(words).current_dir("/").exec(),
        Err(error) => error,
    };
    eprintln!(
        "error: cannot run {} in {} ({error})",
        program.display(),
        root.display()
    );
    ExitCode::from(CANNOT_RUN)
}

//! The output of the subcommands.

use std::io::{self, Write};

use holdkeeper_runtime::OutputArgs;

/// Prints one line. A closed pipe is ignored, so that it does not change the exit code.
pub fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{}", OutputArgs::plain_line(line));
}

//! The output of the subcommands.

use std::io::{self, Write};

/// Prints one line. A closed pipe is ignored, so that it does not change the exit code.
pub fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{}", line.replace(char::is_control, " "));
}

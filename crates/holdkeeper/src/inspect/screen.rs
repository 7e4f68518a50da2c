//! Prints a result as text or JSON. Control characters from the cluster are replaced or escaped.

use std::fmt::{Display, Write as _};
use std::io::{IsTerminal, Write as _};

use clap::builder::styling::{AnsiColor, Style};
use holdkeeper_api::Severity;
use holdkeeper_runtime::OutputArgs;
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const HEADING: Style = Style::new().bold();
pub const DIMMED: Style = Style::new().dimmed();

/// A result that can be shown to a person.
pub trait Show: Serialize {
    fn show(&self, screen: &mut Screen);

    fn print(&self, output: OutputArgs) -> anyhow::Result<()> {
        if output.is_json() {
            return Ok(OutputArgs::print_json(&self)?);
        }
        let mut out = std::io::stdout().lock();
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut screen = Screen {
            colour: wanted && out.is_terminal(),
            ..Screen::default()
        };
        self.show(&mut screen);
        Ok(out.write_all(screen.text.as_bytes())?)
    }
}

#[derive(Default)]
pub struct Screen {
    pub text: String,
    colour: bool,
}

impl Screen {
    /// Adds one line, indented by `depth` steps.
    pub fn line(&mut self, depth: usize, style: Style, text: impl Display) {
        let style = if self.colour { style } else { PLAIN };
        let text = OutputArgs::plain_line(&text.to_string());
        let _ = writeln!(self.text, "{:1$}{style}{text}{style:#}", "", 2 * depth);
    }

    pub fn blank_line(&mut self) {
        self.text.push('\n');
    }
}

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Blocked => AnsiColor::Red.on_default(),
        Severity::Warning => AnsiColor::Yellow.on_default(),
        Severity::Progress => AnsiColor::Cyan.on_default(),
        Severity::Note => PLAIN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2Jb\nc\u{9b}d\u{7f}e\u{202e}f";

    #[test]
    fn text_from_the_cluster_stays_on_its_line() {
        let mut screen = Screen::default();
        screen.line(1, HEADING, HOSTILE);
        assert_eq!(screen.text, "  a [2Jb c d e f\n");
    }
}

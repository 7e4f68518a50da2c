//! `--output`, for the commands that report.

use std::fmt::Write as _;
use std::io::{self, Write as _};

use serde::Serialize;

/// The option that chooses between text and JSON.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[group(skip)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(
        short,
        long,
        value_enum,
        default_value_t,
        ignore_case = true,
        value_name = "FORMAT"
    )]
    output: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl OutputArgs {
    /// What the innermost subcommand was given; text if it has no such option.
    pub fn given(mut matches: &clap::ArgMatches) -> Self {
        while let Some((_, inner)) = matches.subcommand() {
            matches = inner;
        }
        let given = matches.try_get_one::<Format>("output").ok().flatten();
        Self {
            output: given.copied().unwrap_or_default(),
        }
    }

    /// Whether JSON is asked for.
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    /// Prints `result` as JSON. No character that would steer a terminal gets through.
    pub fn print_json(result: &impl Serialize) -> io::Result<()> {
        let json = escape(&serde_json::to_string_pretty(result)?);
        writeln!(io::stdout(), "{json}")
    }

    /// `text` as one line, with a space for each character that would steer a terminal.
    pub fn plain_line(text: &str) -> String {
        text.replace(Self::steers_terminal, " ")
    }

    /// Control characters, and those that break a line or reverse the text around them.
    pub fn steers_terminal(c: char) -> bool {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

/// serde_json escapes only the first 32 characters. The rest can occur only inside strings.
fn escape(json: &str) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        if c != '\n' && OutputArgs::steers_terminal(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_cannot_be_broken_or_reversed() {
        let hostile = "a\x1b[2Jb\nc\u{2028}d\u{202e}é";
        assert_eq!(OutputArgs::plain_line(hostile), "a [2Jb c d é");
    }

    #[test]
    fn json_keeps_text_from_the_cluster_but_escapes_it() {
        let hostile = "a\x1b[2Jb\nc\u{9b}d\u{7f}e\u{202e}f";
        let json = escape(&serde_json::to_string(hostile).unwrap());
        assert!(json.chars().all(|c| c.is_ascii_graphic()), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }
}

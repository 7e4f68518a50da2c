//! Logs on standard error, with a filter that can change while the process runs.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt, reload};

/// Never logged, whatever `log.level` says. kube logs the body of a response that it cannot decode,
/// and that may be a Secret. It also logs each failed request as an error.
const MUTED_TARGETS: [&str; 2] = ["kube_client::client", "kube_client::client::builder"];

/// How log lines are written.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    /// For people
    #[default]
    Text,
    /// One object a line
    Json,
}

/// The process's logger.
pub struct Logging(reload::Handle<EnvFilter, Registry>);

impl Logging {
    /// Installs the logger, at the level `info`.
    pub fn init(format: LogFormat) -> anyhow::Result<Self> {
        let (filter, handle) = reload::Layer::new(parse_filter("").map_err(anyhow::Error::msg)?);
        let lines = fmt::layer().with_writer(std::io::stderr);
        let lines = match format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry()
            .with(filter)
            .with(filter_fn(|event| !MUTED_TARGETS.contains(&event.target())))
            .with(lines)
            .try_init()?;
        Ok(Self(handle))
    }

    pub(crate) fn set(&self, filter: EnvFilter) {
        // Fails only if the subscriber has been dropped.
        let _ = self.0.reload(filter);
    }
}

/// Reads a tracing filter. A bare word must be a level: tracing would take a mistyped one for a
/// module's name.
pub(crate) fn parse_filter(text: &str) -> Result<EnvFilter, String> {
    let mut directives = Vec::new();
    for directive in text
        .split(',')
        .filter(|directive| !directive.trim().is_empty())
    {
        let directive: String = directive.to_lowercase().split_whitespace().collect();
        let directive = directive.replace("warning", "warn");
        let level = directive.rsplit('=').next().unwrap_or_default();
        if level.parse::<LevelFilter>().is_err() {
            return Err(format!(
                "{level:?} is not one of off, error, warn, info, debug and trace"
            ));
        }
        directives.push(directive);
    }
    // Raising one module's level must not silence all the others.
    if directives.iter().all(|directive| directive.contains('=')) {
        directives.push("info".to_owned());
    }
    EnvFilter::try_new(directives.join(",")).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_read_as_people_type_them() {
        for (text, level) in [
            ("DEBUG", LevelFilter::DEBUG),
            ("Warning", LevelFilter::WARN),
            ("", LevelFilter::INFO),
            ("holdkeeper_fencing=error", LevelFilter::INFO),
            ("warn, holdkeeper_fencing = trace", LevelFilter::TRACE),
        ] {
            assert_eq!(
                parse_filter(text).unwrap().max_level_hint(),
                Some(level),
                "{text}"
            );
        }
    }

    #[test]
    fn a_mistyped_level_is_refused() {
        assert!(parse_filter("verbose").unwrap_err().contains("verbose"));
        assert!(parse_filter("holdkeeper=loud").is_err());
    }
}

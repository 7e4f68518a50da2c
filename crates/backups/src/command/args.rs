//! The arguments that several subcommands take.

use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::Reader;
use jiff::Timestamp;

use super::time;
use crate::catalog::Choice;

#[derive(clap::Args)]
#[group(skip)]
pub struct ScheduleArgs {
    /// The BackupSchedule's name
    schedule: String,
    /// The schedule's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
}

impl ScheduleArgs {
    pub fn key(&self, reader: &Reader) -> Key {
        let namespace = self.namespace.as_deref();
        let namespace = namespace.unwrap_or(reader.default_namespace());
        Key::new(clean(namespace), clean(&self.schedule))
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct RunArgs {
    /// The run of this slot; in UTC unless it has an offset [default: the latest complete run]
    #[arg(long, value_parser = time::parse, value_name = "TIME")]
    slot: Option<Timestamp>,
    /// The latest complete run from before this time, such as 2026-01-02 or "2h ago"
    #[arg(long, conflicts_with = "slot", value_parser = time::parse, value_name = "TIME")]
    before: Option<Timestamp>,
}

impl RunArgs {
    pub fn choice(&self) -> Choice {
        let given = self.slot.map(Choice::Slot);
        given
            .or(self.before.map(Choice::Before))
            .unwrap_or(Choice::Latest)
    }
}

/// A name as it was typed. No name of a schedule or a namespace has capitals or spaces.
pub fn clean(name: &str) -> Text {
    name.trim().to_lowercase().into()
}

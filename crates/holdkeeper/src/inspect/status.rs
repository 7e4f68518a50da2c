//! `holdkeeper status`.

mod controllers;
mod problems;

use std::collections::BTreeMap;

use holdkeeper_api::updates::Ledger;
use holdkeeper_api::{AnyFlag, Flags, Key, Labels, Severity, Text, truncate};
use holdkeeper_runtime::{FlagSource, OutputArgs, Reader, SHARED_FLAGS};
use jiff::Timestamp;
use serde::Serialize;

use self::controllers::ControllerStatus;
use self::problems::Problem;
use super::cluster_state::{ClusterState, LeaseState, unless_forbidden};
use super::screen::{DIMMED, HEADING, PLAIN, Screen, Show, style_of};
use crate::areas::{AREAS, AreaInfo};

// These keep the text on one screen, whatever the cluster's size. JSON has everything.
const MAX_PROBLEMS: usize = 6;
const MAX_ITEMS: usize = 3;
const MAX_LINE_BYTES: usize = 200;
const THE_LEASE: &str = "the Lease";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Leaves out the resources of other namespaces
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    time: Timestamp,
    needs_person: Vec<Problem>,
    leader: Option<Text>,
    /// The flags in force that differ from their defaults.
    flags: BTreeMap<&'static str, Text>,
    controllers: Vec<ControllerStatus>,
    /// What the user may not read, or not all of.
    hidden: Vec<String>,
    /// Whether `flags` could be read. If not, it is empty.
    flags_known: bool,
    /// How many of the leader's waits did not fit into its Lease.
    omitted_waits: usize,
}

pub async fn read(options: &Options, reader: &Reader) -> anyhow::Result<Status> {
    let only = options.namespace.as_deref().map(str::trim);
    let mut state = ClusterState::read(reader, only.unwrap_or(reader.default_namespace())).await?;
    if let Some(namespace) = only {
        state.narrow_to(namespace);
    }
    let key = Key::new(reader.own_namespace(), FlagSource::NAME);
    let source = unless_forbidden(reader.get::<FlagSource>(&key).await)?;
    let written = source.map(|source| source.map(|source| source.data).unwrap_or_default());
    // If the ledger cannot be decoded, the groups' statuses report that.
    let key = Key::new(reader.own_namespace(), Ledger::NAME);
    let ledger = reader.get::<Ledger>(&key).await.ok().flatten();
    Ok(Status::of(
        &state,
        &ledger.unwrap_or_default(),
        reader.own_namespace(),
        written.as_ref(),
    ))
}

impl Status {
    /// `written` is the ConfigMap's data, if the user may read it.
    fn of(
        state: &ClusterState,
        ledger: &Ledger,
        namespace: &str,
        written: Option<&Labels>,
    ) -> Self {
        let mut hidden: Vec<_> = state.hidden.iter().map(ToString::to_string).collect();
        hidden.extend(written.is_none().then(|| "the flags".to_owned()));
        let lease = match &state.leadership {
            LeaseState::Held(lease) => Some(lease),
            LeaseState::Vacant => None,
            LeaseState::Unknown => {
                hidden.push(THE_LEASE.to_owned());
                None
            }
        };

        // The Lease has the flags in force. They differ from the ConfigMap if that is invalid or deleted.
        let known = known_flags();
        let published = lease.and_then(|lease| lease.flags());
        let flags_known = published.is_some() || written.is_some();
        let written = written.cloned().unwrap_or_default();
        let (flags, problems) = match published {
            Some(published) => {
                let (flags, _) = Flags::read(namespace, &known, &published);
                let (_, problems) = flags.update(&known, &written);
                (flags, problems)
            }
            None => Flags::read(namespace, &known, &written),
        };
        let changed = known
            .iter()
            .filter(|flag| flags.text(**flag) != flag.default());
        Self {
            time: state.now,
            needs_person: problems::problems(state, namespace, &problems),
            leader: lease.and_then(|lease| lease.holder()).map(Text::from),
            flags: changed
                .map(|flag| (flag.key(), flags.text(*flag).into()))
                .collect(),
            controllers: controllers::of(state, ledger, flags_known.then_some(&flags)),
            hidden,
            flags_known,
            omitted_waits: state.omitted,
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.needs_person.is_empty()
    }

    fn show_problems(&self, screen: &mut Screen) {
        if self.is_healthy() {
            let scope = if self.hidden.is_empty() {
                ""
            } else {
                ", as far as you may read"
            };
            return screen.line(0, HEADING, format!("Nothing needs a person{scope}."));
        }
        screen.line(0, HEADING, "Needs a person");
        // One line for each reason, since one cause often blocks many objects.
        let causes: Vec<_> = self
            .needs_person
            .chunk_by(|a, b| a.reason == b.reason)
            .collect();
        for (first, others) in causes
            .iter()
            .take(MAX_PROBLEMS)
            .filter_map(|same| same.split_first())
        {
            let Problem {
                object,
                reason,
                severity,
                message,
                remedy,
            } = first;
            let more = match others.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            screen.line(
                1,
                style_of(*severity),
                fit(format!("{reason}: {object}{more}: {message}")),
            );
            screen.line(2, DIMMED, fit(remedy.to_string()));
        }
        if let Some(rest) = causes.get(MAX_PROBLEMS..).filter(|rest| !rest.is_empty()) {
            let count: usize = rest.iter().map(|same| same.len()).sum();
            screen.line(
                1,
                style_of(Severity::Warning),
                format!("and {count} more; -o json lists all"),
            );
        }
    }
}

impl Show for Status {
    fn show(&self, screen: &mut Screen) {
        self.show_problems(screen);
        if self.omitted_waits > 0 {
            let count = self.omitted_waits;
            let text = format!("The leader has {count} more waits; see holdkeeper_needs_person.");
            screen.line(0, DIMMED, text);
        }
        screen.blank_line();
        let nobody = if self.hidden.iter().any(|hidden| hidden == THE_LEASE) {
            controllers::UNKNOWN
        } else {
            "none seen"
        };
        let leader = self.leader.as_deref().unwrap_or(nobody);
        screen.line(0, PLAIN, fit(format!("leader:  {leader}")));
        let flags: Vec<_> = self
            .flags
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let flags = if !self.flags_known {
            controllers::UNKNOWN.to_owned()
        } else if flags.is_empty() {
            "all at their defaults".to_owned()
        } else {
            flags.join(" ")
        };
        screen.line(
            0,
            PLAIN,
            format!("flags:   {}", truncate(flags, 3 * MAX_LINE_BYTES)),
        );
        for ControllerStatus {
            controller,
            mode,
            summary,
            items,
            ..
        } in &self.controllers
        {
            let mode = if [controllers::ACTIVE, controllers::UNKNOWN].contains(mode) {
                String::new()
            } else {
                format!(" ({mode})")
            };
            screen.line(0, HEADING, format!("{controller}: {summary}{mode}"));
            for item in items.iter().take(MAX_ITEMS) {
                screen.line(1, PLAIN, fit(format!("{}: {}", item.object, item.doing)));
            }
            if items.len() > MAX_ITEMS {
                screen.line(1, DIMMED, format!("and {} more", items.len() - MAX_ITEMS));
            }
        }
        if !self.hidden.is_empty() {
            screen.line(
                0,
                DIMMED,
                format!("You may not read all of: {}.", self.hidden.join(", ")),
            );
        }
    }
}

fn known_flags() -> Vec<&'static dyn AnyFlag> {
    let mut known = SHARED_FLAGS.to_vec();
    known.extend(AREAS.iter().flat_map(AreaInfo::flags));
    known
}

fn fit(line: String) -> String {
    truncate(line, MAX_LINE_BYTES)
}

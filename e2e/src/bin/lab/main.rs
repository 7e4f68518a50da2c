//! `make test-nodes`, `make game-day` and `make playground-nodes`: Holdkeeper on real nodes, beside a
//! real PostgreSQL.
//!
//! Each story has a new cluster. One that does not happen panics, as a scenario does.

mod alert;
mod dead_kubelet;
mod drill;
mod fence;
mod game_day;
mod gates;
mod growth;
mod hooks;
mod playground;
mod power;
mod reboot;
mod restore;
mod smoke;
mod support;
mod upgrade;

use std::panic;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use holdkeeper_e2e::lab;

/// Plays stories on real nodes. Run it through `make test-nodes`, which builds the machines.
#[derive(Parser)]
struct Options {
    /// The stories to play; all if none is named
    stories: Vec<Story>,
    /// Keep a cluster running instead
    #[arg(long, conflicts_with = "stories")]
    playground: bool,
    /// Play the game day instead. The seed picks the moments at which the leader is killed
    #[arg(long, value_name = "SEED", conflicts_with_all = ["stories", "playground"])]
    game_day: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Story {
    /// Install, grow a volume, back it up, damage the data and restore it
    Smoke,
    /// A volume is filled to three times its first size, and grows in time
    Growth,
    /// A dropped table is restored, that is undone, and drills tell a good backup from a corrupt one
    Restore,
    /// Two volumes are frozen, backed up and restored, and the pod thaws although Holdkeeper dies
    Hooks,
    /// The agent reboots every node, one at a time
    Reboot,
    /// An update kills the kubelet, and no other node is drained
    DeadKubelet,
    /// A node that is cut off, and still writes to Ceph, is fenced and released
    Fence,
    /// A node hangs, and is powered off, failed over and powered on
    Power,
    /// Reboots wait for a firing alert, and an update that breaks the canary halts the rest
    Gates,
    /// The chart is upgraded from the last release during an update, a backup and an expansion
    Upgrade,
}

impl Story {
    /// Returns whether it happened.
    fn play(self) -> bool {
        let value = self.to_possible_value().expect("no story is hidden");
        let name = value.get_name();
        println!(
            "\n{name}: {}",
            value.get_help().cloned().unwrap_or_default()
        );
        let start = Instant::now();
        let outcome = panic::catch_unwind(match self {
            Self::Smoke => smoke::play,
            Self::Growth => growth::play,
            Self::Restore => restore::play,
            Self::Hooks => hooks::play,
            Self::Reboot => reboot::play,
            Self::DeadKubelet => dead_kubelet::play,
            Self::Fence => fence::play,
            Self::Power => power::play,
            Self::Gates => gates::play,
            Self::Upgrade => upgrade::play,
        });
        let verdict = if outcome.is_ok() { "passed" } else { "FAILED" };
        println!("{name} {verdict} in {} s", start.elapsed().as_secs());
        outcome.is_ok()
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    lab::isolate();
    if options.playground {
        playground::run();
    }
    if let Some(seed) = options.game_day {
        return game_day::play(seed);
    }
    let stories = match &options.stories[..] {
        [] => Story::value_variants(),
        named => named,
    };
    let passed = stories.iter().filter(|story| story.play()).count();
    let failed = stories.len() - passed;
    println!("\n{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}

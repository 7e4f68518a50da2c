//! `make bench`: measures the binary in `HOLDKEEPER_BIN`. `docs/performance.md` gives the method.

mod contender;
mod coverage;
mod hooks;
mod power;
mod restores;
mod rollout;
mod samples;
mod shape;
mod side_by_side;
mod simulated;
mod stamp;
mod table;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use holdkeeper_e2e::tenants::{Flood, Work};
use holdkeeper_e2e::tool;

use crate::shape::Shape;
use crate::table::Table;

/// Measures Holdkeeper beside kube-controller-manager, and prints the figures as Markdown
#[derive(Parser)]
struct Options {
    /// The clusters to measure on [default: all]
    parts: Vec<Part>,
    /// Shrinks each cluster to this share of its size
    #[arg(long, default_value_t = 100, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
    /// What to measure beside the peer, besides the start [default: all]
    #[arg(long, value_delimiter = ',')]
    steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// 500 nodes on a real control plane
    Full,
    /// 50 nodes on a real control plane
    Tenth,
    /// 500 and then 5,000 nodes from a simulated server
    Simulated,
    /// Growth by usage, with 500 stand-in kubelets and a simulated server
    Growth,
    /// Floods from one namespace or one caller, and the cost of ten times the work
    Tenants,
    /// 500 BMCs that are checked, and fences by power
    Power,
    /// How long a restore stops its pods, and the cost of ten times the claims
    Restores,
    /// `backup coverage -A` over 500 and then 5,000 claims
    Coverage,
    /// How long hooks hold a pod
    Hooks,
    /// An idle group with gates, and a rollout over 50 and then 500 nodes, from a simulated server
    Updates,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Step {
    /// CPU time while statuses change
    Churn,
    /// Writes for a resize, a backup and a node's update
    Writes,
    /// The lateness of one schedule
    Schedule,
    /// The lateness of many, and the silence before them
    Schedules,
    /// Taint to NetworkFence during a resize
    Fences,
    /// Peak memory after a relist
    Memory,
}

impl Options {
    fn runs(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    fn steps(&self, part: Part) -> &[Step] {
        match part {
            _ if !self.steps.is_empty() => &self.steps,
            // The others say nothing of growth, or wait for a full minute.
            Part::Tenth => &[Step::Churn, Step::Fences, Step::Memory],
            _ => Step::value_variants(),
        }
    }
}

fn main() {
    let options = Options::parse();
    let scaled = |shape: Shape| shape.percent(options.scale.into());
    let mut table = Table::new(&machine());
    let [full, tenth] = [(Part::Full, 100), (Part::Tenth, 10)].map(|(part, percent)| {
        let shape = scaled(Shape::FULL.percent(percent));
        let run = || side_by_side::run(shape, options.steps(part));
        options.runs(part).then(run)
    });
    if let Some(figures) = full.as_ref().or(tenth.as_ref()) {
        table.add_side_by_side(figures);
    }
    if let (Some(tenth), Some(full)) = (tenth, full) {
        table.add_growth(&tenth, &full);
    }
    if options.runs(Part::Simulated) {
        let [tenth, full] =
            [10, 100].map(|share| simulated::run(scaled(Shape::LARGEST.percent(share))));
        table.add_simulated(&tenth, &full);
    }
    if options.runs(Part::Growth) {
        table.add_usage(&simulated::usage::run(scaled(Shape::FULL)));
    }
    if options.runs(Part::Tenants) {
        measure_tenants(&mut table);
    }
    if options.runs(Part::Power) {
        table.add_power(&power::run(scaled(Shape::FULL).nodes));
    }
    if options.runs(Part::Restores) {
        table.heading("A restore in place");
        table.add_stopped_times(restores::stopped_times());
        let [small, large] = [10, 100].map(restores::cost);
        table.add_costs("A restore of 100 claims, against 10", &small, &large);
    }
    if options.runs(Part::Coverage) {
        let [tenth, full] =
            [10, 100].map(|share| coverage::run(scaled(Shape::FULL.percent(share))));
        table.add_coverage(&tenth, &full);
    }
    if options.runs(Part::Hooks) {
        table.add_holds(&hooks::holds());
    }
    if options.runs(Part::Updates) {
        rollout::measure(scaled(Shape::FULL), &mut table);
    }
    note("done");
    print!("{table}");
}

fn measure_tenants(table: &mut Table) {
    let floods = [
        Flood::Templates,
        Flood::Selectors(1000),
        Flood::Selectors(100_000),
        Flood::Review,
        Flood::Connections,
        Flood::FullQuota,
        Flood::Policies,
    ];
    let calm = Flood::None.measure();
    let harms = floods.map(|flood| {
        note(&flood.describe());
        (flood, flood.measure())
    });
    table.add_floods(&calm, &harms);

    table.heading("Ten times the work");
    for (work, size, figure) in [
        (
            Work::Pruning,
            20,
            "200 schedules that each prune, against 20",
        ),
        (Work::Run, 100, "One run over 1000 claims, against 100"),
    ] {
        note(figure);
        table.add_costs(figure, &work.measure(size), &work.measure(10 * size));
    }
}

/// The hardware, and the version of the control plane and the peer.
fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| {
        let (_, model) = line.strip_prefix("model name")?.split_once(": ")?;
        Some(model)
    });
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let peer = Command::new(tool("kube-controller-manager"))
        .arg("--version")
        .output();
    let version = peer.expect("ask the peer for its version").stdout;
    format!(
        "{cores} cores of {}; {}",
        model.unwrap_or(std::env::consts::ARCH),
        String::from_utf8_lossy(&version).trim()
    )
}

/// Reports progress on standard error.
fn note(text: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("{:4} s  {text}", START.elapsed().as_secs());
}

/// The least value that `percent` of `values` do not exceed.
fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

fn median(values: Vec<f64>) -> f64 {
    percentile(values, 50)
}

#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
fn real(count: usize) -> f64 {
    count as f64
}

//! Holds the figures against their goals, as one Markdown table.

use std::fmt;
use std::time::Duration;

use holdkeeper_e2e::tenants::{Cost, Flood, Harm};

use crate::restores::SLOW_STAGING;
use crate::shape::{REPLICAS, Shape};
use crate::side_by_side::{Fences, Figures, Pair};
use crate::{coverage, hooks, power, real, simulated};

/// etcd's default limit on a request, in bytes.
const ETCD_LIMIT: usize = 1536 * 1024;
/// How much dearer one event may be in a larger cluster before the table marks it. Runs differ.
const NOISE: f64 = 1.25;

pub struct Table(Vec<[String; 6]>);

/// The cells for Holdkeeper, for what it is compared with, and for the ratio of the two.
type Cells = [String; 3];

impl Table {
    pub fn new(machine: &str) -> Self {
        let mut table = Self(Vec::new());
        table.row("Measured on", alone(machine), "", "");
        table
    }

    pub fn add_side_by_side(&mut self, figures: &Figures) {
        let shape = figures.shape;
        self.heading(&format!("{}, against the peer", describe(shape)));
        if let Some(memory) = figures.memory {
            let verdict = match memory.peer / memory.ours {
                10.0.. => "met",
                6.0.. => "**missed**; the floor is met",
                _ => "**missed**",
            };
            self.row(
                "Peak resident memory",
                compare(memory, 1, "MiB"),
                "0.10 or less; at most 0.17",
                verdict,
            );
        }
        let start_up = figures.start_up;
        self.row(
            "Start to ready",
            compare(start_up, 2, "s"),
            "2 or less",
            met(start_up.ours <= 2.0 * start_up.peer),
        );
        if let Some(churn) = &figures.churn {
            let cpu = churn.cpu;
            self.row(
                "CPU for each status change",
                compare(cpu, 0, "µs"),
                "0.33 or less",
                met(cpu.ours * 3.0 <= cpu.peer),
            );
            self.row(
                "Controllers woken by those changes",
                alone(churn.wake_ups),
                "0",
                met(churn.wake_ups == 0),
            );
        }
        if let Some(burst) = &figures.burst {
            let lateness = burst.lateness;
            let figure = format!("Lateness of the last of {} schedules", shape.schedules());
            self.row(
                &figure,
                compare(lateness, 2, "s"),
                "1 or less",
                met(lateness.ours <= lateness.peer),
            );
            let figure = format!("Requests in {:.0} s once converged", burst.silent_for);
            self.row(
                &figure,
                alone(burst.requests),
                "0",
                met(burst.requests == 0),
            );
        }
        if let Some(late) = figures.single {
            self.row(
                "One schedule: slot to Backup, at worst",
                alone(format!("{late:.0} ms")),
                "Under 100 ms",
                met(late < 100.0),
            );
        }
        if let Some(fences) = &figures.fences {
            self.add_fences(shape, fences);
        }
        if let Some(writes) = &figures.writes {
            for (figure, tally) in [
                (format!("Writes to grow {REPLICAS} claims"), &writes.growth),
                (
                    "Writes for a new schedule's first backup".to_owned(),
                    &writes.backup,
                ),
                (
                    format!("Writes to update a node with {REPLICAS} pods"),
                    &writes.update,
                ),
            ] {
                self.row(&figure, alone(tally), "Counted", "");
            }
        }
    }

    fn add_fences(&mut self, shape: Shape, fences: &Fences) {
        let figure = format!(
            "Taint to NetworkFence, p99 of {} nodes, {} of them during the resize",
            shape.casualties(),
            fences.under_load
        );
        let cells = [
            format!("{:.0} ms", fences.latency),
            String::new(),
            format!("{:.1} round trips", fences.in_round_trips),
        ];
        self.row(
            &figure,
            cells,
            "12 or less",
            met(fences.in_round_trips <= 12.0),
        );
        let ratio = format!("{:.1} writes", fences.in_handler_times);
        self.row(
            "The same, against only the server's time in a write's handler",
            [String::new(), String::new(), ratio],
            "",
            "",
        );
    }

    pub fn add_usage(&mut self, figures: &simulated::usage::UsageFigures) {
        let (memory, cpu, writes) = (figures.memory, figures.cpu, figures.writes);
        let latency = figures.latency.as_millis();
        self.heading(&format!("Growth by usage: {}", describe(figures.shape)));
        for (figure, ours, goal, holds) in [
            (
                "Memory that sampling adds",
                format!("{memory:.1} MiB"),
                "10 MiB or less",
                memory <= 10.0,
            ),
            (
                "CPU for a sample of each claim a minute",
                format!("{cpu:.2}% of a core"),
                "2% or less",
                cpu <= 2.0,
            ),
            (
                "Writes while sampling",
                writes.to_string(),
                "0",
                writes == 0,
            ),
            (
                "Deciding sample to patch, at worst",
                format!("{latency} ms"),
                "Under 1 s",
                latency < 1000,
            ),
        ] {
            self.row(figure, alone(ours), goal, met(holds));
        }
    }

    pub fn add_growth(&mut self, small: &Figures, large: &Figures) {
        let factor = self.growth_heading("Growth", small.shape, large.shape);
        let mut add = |figure, digits, unit, most: f64, of: fn(&Figures) -> Option<f64>| {
            if let Some(both) = of(small).zip(of(large)) {
                self.growth(figure, both, digits, unit, most);
            }
        };
        add("Peak resident memory", 1, "MiB", factor, |run| {
            Some(run.memory?.ours)
        });
        add("Start to ready", 2, "s", factor, |run| {
            Some(run.start_up.ours)
        });
        add("CPU for each status change", 0, "µs", NOISE, |run| {
            Some(run.churn.as_ref()?.cpu.ours)
        });
    }

    pub fn add_simulated(&mut self, small: &simulated::Figures, figures: &simulated::Figures) {
        self.heading(&format!("Simulated: {}", describe(figures.shape)));
        let memory = figures.memory;
        self.row(
            "Peak resident memory",
            alone(format!("{memory:.1} MiB")),
            "Under 200 MiB",
            met(memory < 200.0),
        );
        let (bytes, resource) = &figures.largest_write;
        let size = Pair {
            ours: real(*bytes) / 1024.0,
            peer: real(ETCD_LIMIT) / 1024.0,
        };
        let figure = format!("Largest record or status ({resource}), against etcd's limit");
        self.row(
            &figure,
            compare(size, 1, "KiB"),
            "0.25 or less",
            met(bytes * 4 <= ETCD_LIMIT),
        );

        let factor = self.growth_heading("Simulated growth", small.shape, figures.shape);
        self.growth(
            "Peak resident memory",
            (small.memory, memory),
            1,
            "MiB",
            factor,
        );
        for ((event, small), (_, large)) in small.costs.into_iter().zip(figures.costs) {
            self.growth(&format!("CPU when {event}"), (small, large), 0, "µs", NOISE);
        }
    }

    pub fn add_floods(&mut self, calm: &Harm, harms: &[(Flood, Harm)]) {
        self.heading(
            "Beside a flood: memory above idle, another namespace's re-creation, its backup",
        );
        let describe = |harm: &Harm| {
            let [recreation, backup] = [harm.recreation, harm.backup].map(|it| it.as_secs_f64());
            let growth = harm.growth;
            alone(format!("{growth:.1} MiB, {recreation:.2} s, {backup:.2} s"))
        };
        self.row(&Flood::None.describe(), describe(calm), "", "");
        for (flood, harm) in harms {
            let slowest = harm.recreation.max(harm.backup);
            let holds = harm.growth <= 64.0 && slowest < Duration::from_secs(2);
            self.row(
                &flood.describe(),
                describe(harm),
                "64 MiB, 2 s, 2 s",
                met(holds),
            );
        }
    }

    pub fn add_power(&mut self, figures: &power::Figures) {
        self.heading(&format!("Power: {} BMCs", figures.bmcs));
        let ([without, with], delay) = (figures.memory, figures.taint_delay);
        let added = with - without;
        let memory = alone(format!("{added:.1} MiB, from {without:.1}"));
        self.row(
            "Peak resident memory that the checks add",
            memory,
            "5 MiB or less",
            met(added <= 5.0),
        );
        self.row(
            "Off to the taint, at worst",
            alone(format!("{delay:.1} s")),
            "10 s or less",
            met(delay <= 10.0),
        );
    }

    pub fn add_coverage(&mut self, small: &coverage::Figures, large: &coverage::Figures) {
        let (few, many) = (small.claims, large.claims);
        self.heading(&format!("Coverage of {many} claims, against {few}"));
        self.growth("Time", (small.seconds, large.seconds), 2, "s", 12.0);
        let counts = |of: fn(&coverage::Figures) -> usize| {
            [of(large).to_string(), of(small).to_string(), String::new()]
        };
        let is_fixed = met(small.lists == large.lists);
        self.row("Lists", counts(|it| it.lists), "The same", is_fixed);
        let figure = "Requests, with one for each page of a list";
        self.row(figure, counts(|it| it.requests), "Counted", "");
    }

    pub fn add_stopped_times(&mut self, seconds: (f64, f64)) {
        let figure =
            format!("Time stopped when staging takes {SLOW_STAGING:?} longer, against none");
        self.growth(&figure, seconds, 2, "s", NOISE);
    }

    pub fn add_holds(&mut self, holds: &[hooks::Hold]) {
        let worst = |part: fn(&hooks::Hold) -> f64| holds.iter().map(part).fold(0.0, f64::max);
        let (whole, worst) = (worst(|it| it.whole), worst(|it| it.whole - it.cut));
        self.heading("Hooks");
        let figure = format!(
            "A hold of two claims, beyond its commands and its cuts, at worst of {}",
            hooks::RUNS
        );
        self.row(
            &figure,
            alone(format!("{worst:.0} ms")),
            "Under 250 ms",
            met(worst < 250.0),
        );
        let whole = alone(format!("{whole:.0} ms"));
        self.row("The same with the simulated cuts", whole, "", "");
    }

    /// A count whose goal is zero.
    pub fn add_silence(&mut self, figure: &str, count: usize) {
        self.row(figure, alone(count), "0", met(count == 0));
    }

    pub fn add_costs(&mut self, figure: &str, small: &Cost, large: &Cost) {
        let seconds = (small.cpu.as_secs_f64(), large.cpu.as_secs_f64());
        self.growth(&format!("{figure}: CPU"), seconds, 2, "s", 12.0);
        let [small, large] = [small, large].map(|cost| real(cost.bytes) / 1024.0);
        self.growth(&format!("{figure}: bytes"), (small, large), 0, "KiB", 12.0);
    }

    /// Returns how many times larger the second cluster is.
    fn growth_heading(&mut self, title: &str, small: Shape, large: Shape) -> f64 {
        self.heading(&format!(
            "{title}: {} nodes against {}",
            large.nodes, small.nodes
        ));
        real(large.nodes) / real(small.nodes)
    }

    fn growth(
        &mut self,
        figure: &str,
        (small, large): (f64, f64),
        digits: usize,
        unit: &str,
        most: f64,
    ) {
        let pair = Pair {
            ours: large,
            peer: small,
        };
        let goal = format!("{most} or less");
        self.row(
            figure,
            compare(pair, digits, unit),
            &goal,
            met(large <= most * small),
        );
    }

    pub fn heading(&mut self, text: &str) {
        self.row(&format!("**{text}**"), alone(""), "", "");
    }

    fn row(&mut self, figure: &str, [ours, other, ratio]: Cells, goal: &str, verdict: &str) {
        self.0.push([
            figure.to_owned(),
            ours,
            other,
            ratio,
            goal.to_owned(),
            verdict.to_owned(),
        ]);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Figure | Holdkeeper | Against | Ratio | Goal | Result |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|")?;
        self.0
            .iter()
            .try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

fn describe(shape: Shape) -> String {
    format!(
        "{} nodes, {} pods, {} claims and as many volumes",
        shape.nodes,
        shape.pods(),
        shape.claims
    )
}

fn compare(Pair { ours, peer }: Pair, digits: usize, unit: &str) -> Cells {
    [
        format!("{ours:.digits$} {unit}"),
        format!("{peer:.digits$} {unit}"),
        format!("{:.3}", ours / peer),
    ]
}

fn alone(ours: impl fmt::Display) -> Cells {
    [ours.to_string(), String::new(), String::new()]
}

fn met(holds: bool) -> &'static str {
    if holds { "met" } else { "**missed**" }
}

//! `make game-day`: one replicated PostgreSQL takes writes while everything else happens to it.
//!
//! [`acts`] is the script. A [`Day`] records what happens, and [`checks`] judges the record.

mod acts;
mod checks;
mod day;
mod picture;
mod replicas;
mod timeline;

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::time::Instant;

use holdkeeper_e2e::workspace;

use self::acts::Moments;
use self::day::{Day, Report};

pub fn play(seed: u64) -> ExitCode {
    let (start, moments) = (Instant::now(), Moments::of(seed));
    println!("The game day, with seed {seed}: {moments:?}");
    let mut report = None;
    // Each failure is a panic while the lab stands, since that has it save its logs.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let day = Day::start();
        let played = day.watching_status(|| acts::play(&day, &moments));
        let report = report.insert(day.report());
        if let Err(cause) = played {
            eprintln!("$ holdkeeper status\n{}", day.lab.cli(&["status"]));
            panic::resume_unwind(cause);
        }
        assert!(report.failures.is_empty(), "a check has failed");
    }));

    let verdict = if outcome.is_ok() { "passed" } else { "FAILED" };
    let seconds = start.elapsed().as_secs();
    let verdict = format!("The game day with seed {seed} {verdict} in {seconds} s");
    match report {
        Some(report) => show(&report, seed, &verdict),
        None => println!("{verdict}, before any row was written"),
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn show(report: &Report, seed: u64, verdict: &str) {
    let summary = format!(
        "{verdict}: {} acknowledged rows looked for, {} rows lost",
        report.checked, report.lost
    );
    println!("\n{}", timeline::text(&report.spans));
    let path = workspace().join(format!(".tools/lab/game-day-{seed}.svg"));
    fs::write(&path, picture::svg(&summary, &report.spans)).expect("write the picture");
    println!("The picture of this timeline is {}", path.display());
    for failure in &report.failures {
        println!("FAILED: {failure}");
    }
    println!("{summary}");
}

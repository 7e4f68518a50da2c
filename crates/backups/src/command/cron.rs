//! `holdkeeper cron`.

use std::io::Write;

use anyhow::{Context as _, anyhow, ensure};
use holdkeeper_calendar::{Schedule, parse_zone};
use holdkeeper_runtime::OutputArgs;
use jiff::Timestamp;
use serde_json::json;

use super::time;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Five fields, an alias such as @daily, or "@every 6h"; in quotes
    #[arg(value_name = "EXPR")]
    expression: String,
    /// The IANA time zone of the expression
    #[arg(long, default_value = "UTC", value_name = "Z")]
    zone: String,
    /// Prints runs after this time, from which @every counts too [default: now]
    #[arg(long, value_name = "TIME")]
    after: Option<String>,
    /// How many runs to print
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000), value_name = "N")]
    count: u32,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn print(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let zone = parse_zone(&options.zone).context("--zone")?;
    let after = match &options.after {
        Some(text) => time::parse_in(text, &zone, Timestamp::now())
            .map_err(|cause| anyhow!("--after: {cause}"))?,
        None => Timestamp::now(),
    };
    let schedule = Schedule::parse(&options.expression, &zone, after)?;
    let first = schedule.next_after(after);
    ensure!(first.is_some(), "the schedule never fires after {after}");
    let slots = std::iter::successors(first, |slot| schedule.next_after(*slot));
    let slots = (0..options.count).zip(slots).map(|(_, slot)| slot);
    if options.output.is_json() {
        let (slots, zone) = (slots.collect::<Vec<_>>(), schedule.zone().iana_name());
        return Ok(OutputArgs::print_json(
            &json!({"slots": slots, "zone": zone}),
        )?);
    }
    for slot in slots {
        let local = slot.to_zoned(schedule.zone().clone());
        writeln!(out, "{slot}  {}", local.strftime("%a %Y-%m-%d %H:%M:%S %Z"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(expression: &str, zone: &str, after: &str) -> anyhow::Result<String> {
        let options = Options {
            expression: expression.into(),
            zone: zone.into(),
            after: Some(after.into()),
            count: 2,
            output: OutputArgs::default(),
        };
        let mut out = Vec::new();
        print(&options, &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    #[test]
    fn prints_each_slot_in_utc_and_local_time() {
        assert_eq!(
            run("30 2 * * *", "europe/berlin", " 2026-03-28 12:00 ").unwrap(),
            "2026-03-29T01:00:00Z  Sun 2026-03-29 03:00:00 CEST\n2026-03-30T00:30:00Z  Mon 2026-03-30 02:30:00 CEST\n"
        );
        let every = run("@every 90m", "UTC", "2026-01-01T00:10:00Z").unwrap();
        assert!(every.starts_with("2026-01-01T01:40:00Z"), "{every}");
    }

    #[test]
    fn names_the_cause_of_a_refusal() {
        for (expression, zone, after, cause) in [
            ("0 0 2 * * *", "UTC", "2026-01-01", "six fields"),
            ("0 0 30 2 *", "UTC", "2026-01-01", "never fires"),
            ("@daily", "UTC", "2200-01-01", "never fires"),
            ("@daily", "Mars", "2026-01-01", "--zone"),
            ("@daily", "UTC", "soon", "--after"),
        ] {
            let error = format!("{:#}", run(expression, zone, after).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! `holdkeeper reference`: the code's own declarations as JSON, from which `make generate` writes
//! the reference pages and the chart's schema.

use clap::{Arg, Command};
use holdkeeper_api::{AnyFlag, Flags, Labels};
use holdkeeper_runtime::{MetricDescription, SHARED_FLAGS, describe_shared_metrics};
use serde_json::{Value, json};

use crate::areas::AREAS;

pub fn of(mut cli: Command) -> anyhow::Result<Value> {
    let mut areas = vec![section(
        "The process",
        SHARED_FLAGS,
        &describe_shared_metrics()?,
    )];
    areas.extend(AREAS.iter().map(|area| {
        let metrics: Vec<_> = area
            .metrics
            .iter()
            .map(|metric| metric.describe())
            .collect();
        section(&format!("{:?}", area.area), &area.flags(), &metrics)
    }));
    cli.build();
    Ok(json!({"areas": areas, "commands": commands(&mut cli, true)}))
}

fn section(title: &str, flags: &[&dyn AnyFlag], metrics: &[MetricDescription]) -> Value {
    let flags: Value = flags
        .iter()
        .map(|flag| {
            let off = Labels::from_iter([(flag.key(), "off")]);
            let (_, problems) = Flags::read("", &[*flag], &off);
            json!({
                "key": flag.key(),
                "default": flag.default(),
                "help": flag.help(),
                "takesOff": problems.is_empty(),
            })
        })
        .collect();
    json!({"title": title, "flags": flags, "metrics": metrics})
}

/// A command and all below it. The options that they share are listed once, at the root.
fn commands(command: &mut Command, is_root: bool) -> Vec<Value> {
    let arguments: Value = command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
        .filter(|arg| is_root || !arg.is_global_set())
        .map(argument)
        .collect();
    let usage = command.render_usage().to_string();
    let mut all = vec![json!({
        "name": command.get_bin_name().unwrap_or(command.get_name()),
        "about": command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default(),
        "usage": usage.trim_start_matches("Usage: "),
        "arguments": arguments,
    })];
    for child in command.get_subcommands_mut() {
        if !child.is_hide_set() && child.get_name() != "help" {
            all.extend(commands(child, false));
        }
    }
    all
}

fn argument(arg: &Arg) -> Value {
    let (mut defaults, mut choices) = (Vec::new(), Vec::new());
    // A switch has the values true and false, which nobody types.
    if arg.get_action().takes_values() {
        defaults.extend(arg.get_default_values().iter().map(|v| v.to_string_lossy()));
        choices.extend(
            arg.get_possible_values()
                .iter()
                .map(|v| v.get_name().to_owned()),
        );
    }
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    json!({
        "spelling": short.map_or_else(|| arg.to_string(), |short| format!("-{short}, {arg}")),
        "defaults": defaults,
        "choices": choices,
        "variable": arg.get_env().map(|name| name.to_string_lossy()),
        "help": arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default(),
    })
}

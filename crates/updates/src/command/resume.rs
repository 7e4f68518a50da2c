//! `holdkeeper update resume`.

use std::process::ExitCode;

use holdkeeper_api::View;
use holdkeeper_api::updates::UpdateGroupSpec;
use holdkeeper_runtime::{Client, Write};
use jiff::Timestamp;
use serde_json::json;

use super::group::{GroupArg, print_lines};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    group: GroupArg,
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<ExitCode> {
    let group = options.group.read(client).await?;
    let (name, rollout) = (group.object_ref(), &group.status.details.rollout);
    if rollout.halted_at.is_none() && rollout.failures.is_empty() {
        print_lines([format!(
            "{name} is not halted, and has no failures to clear."
        )])?;
        return Ok(ExitCode::SUCCESS);
    }
    let annotations = json!({UpdateGroupSpec::RESUME: Timestamp::now()});
    let patch = json!({"metadata": {"annotations": annotations}});
    // The status changes often during a rollout.
    client
        .write(Write::patch(group.target(), patch).at_any_version())
        .await?;
    let cleared = (rollout.failures.iter())
        .map(|it| format!("Cleared: {} {} ({}).", it.node, it.reason.describe(), it.at));
    print_lines(cleared.chain([format!("{name} is resumed.")]))?;
    Ok(ExitCode::SUCCESS)
}

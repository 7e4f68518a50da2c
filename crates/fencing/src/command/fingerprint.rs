//! `holdkeeper fence fingerprint`: prints the hash of a BMC's certificate.

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use holdkeeper_runtime::outbound::HttpClient;

use super::print::print_line;
use crate::power::address::BmcAddress;

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The BMC's https URL
    url: String,
}

pub async fn run(args: Args) -> anyhow::Result<bool> {
    let address = BmcAddress::parse(&args.url).map_err(|cause| anyhow!("the URL {cause}"))?;
    let uri = address.uri().context("the URL is not valid")?;
    let fingerprint = HttpClient::fingerprint(uri, DEADLINE).await;
    let fingerprint =
        fingerprint.with_context(|| format!("cannot get the certificate of {address}"))?;
    print_line(&fingerprint.to_string());
    Ok(true)
}

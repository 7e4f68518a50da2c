//! Turns Prometheus' answer into a gate's outcome.

use std::collections::BTreeSet;

use holdkeeper_api::truncate;
use holdkeeper_runtime::prometheus::{Answer, QueryError, ResultType};

use super::measurement::Outcome;

const MAX_NAMES: usize = 5;
const MAX_NAME_BYTES: usize = 64;

pub(super) fn outcome(answer: Result<Answer, QueryError>) -> Outcome {
    let answer = match answer {
        Ok(answer) => answer,
        Err(error @ QueryError::Unavailable(_)) => return Outcome::Unknown(error.to_string()),
        Err(error) => return Outcome::Broken(error.to_string()),
    };
    if answer.result_type != ResultType::Vector {
        return Outcome::Broken("the query returns a range, not an instant vector".to_owned());
    }
    // Thanos reports a partial answer this way.
    if let Some(warning) = answer.warnings.first() {
        return Outcome::Unknown(format!("the answer may be incomplete: {warning}"));
    }
    if answer.series.is_empty() {
        return Outcome::Open;
    }
    let names = answer.series.iter().filter_map(|series| {
        let labels = &series.labels;
        labels.get("alertname").or_else(|| labels.get("__name__"))
    });
    let names: BTreeSet<_> = names.collect();
    let shown = names.iter().take(MAX_NAMES);
    let shown: Vec<_> = (shown.map(|name| truncate(name.to_string(), MAX_NAME_BYTES))).collect();
    Outcome::Closed(match names.len() {
        0 => "the query returns some series".to_owned(),
        1..=MAX_NAMES => format!("the query returns {}", shown.join(", ")),
        _ => format!("the query returns {} and more", shown.join(", ")),
    })
}

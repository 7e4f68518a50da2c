//! What `/api/v1/query` answers.

use std::collections::BTreeMap;

use holdkeeper_api::{Text, truncate};
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// Why a query has no answer. The text is a whole clause, and holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// Prometheus says that the query is invalid.
    #[error("Prometheus refused the query: {0}")]
    Refused(String),
    /// The query returns a scalar or a string.
    #[error("the query returns a {0}, not series")]
    NotSeries(String),
    /// Prometheus cannot be reached, failed, or answered something else than a result.
    #[error("cannot query Prometheus: {0}")]
    Unavailable(String),
}

/// The result of a query.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// Whether the query is an instant or a range selector.
    pub result_type: ResultType,
    /// The series, in no particular order.
    pub series: Vec<Series>,
    /// If there are any, the result may be incomplete.
    pub warnings: Vec<String>,
}

/// The kinds of result that have series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResultType {
    /// Each series has one point, with the time of the query.
    Vector,
    /// Each series has its points of a range, oldest first, with the times of their scrapes.
    Matrix,
}

/// One series of a result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Series {
    /// Its labels, with the metric's name as `__name__`.
    pub labels: BTreeMap<Text, Text>,
    /// Its points. A native histogram has none.
    pub points: Vec<Point>,
}

/// One value of a series.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "(f64, Text)")]
#[non_exhaustive]
pub struct Point {
    /// By Prometheus' clock.
    pub time: Timestamp,
    /// May be NaN or infinite.
    pub value: f64,
}

impl TryFrom<(f64, Text)> for Point {
    type Error = &'static str;

    fn try_from((seconds, value): (f64, Text)) -> Result<Self, Self::Error> {
        #[expect(
            clippy::cast_possible_truncation,
            reason = "it saturates, and is then refused"
        )]
        let time = Timestamp::from_millisecond((seconds * 1000.0).round() as i64);
        Ok(Self {
            time: time.map_err(|_| "not a time")?,
            value: value.parse().map_err(|_| "not a number")?,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    status: Text,
    #[serde(borrow)]
    data: Option<Data<'a>>,
    error_type: Option<Text>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: Text,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct WireSeries {
    metric: BTreeMap<Text, Text>,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

/// The most of Prometheus' own words that an error or a warning repeats.
const MAX_TEXT: usize = 300;
/// A decoded series takes some hundred bytes, however short its text.
const MAX_SERIES: usize = 50_000;

pub(super) fn read(status: StatusCode, body: &[u8]) -> Result<Answer, QueryError> {
    let garbage = || QueryError::Unavailable(format!("it answered {status} with no query result"));
    let envelope: Envelope = serde_json::from_slice(body).map_err(|_| garbage())?;
    if let Some(error) = envelope.error {
        let error = truncate(error, MAX_TEXT);
        return Err(match envelope.error_type.as_deref() {
            Some("bad_data") => QueryError::Refused(error),
            _ => QueryError::Unavailable(error),
        });
    }
    let succeeded = status.is_success() && envelope.status == "success";
    let data = envelope.data.filter(|_| succeeded).ok_or_else(garbage)?;
    let result_type = match data.result_type.as_str() {
        "vector" => ResultType::Vector,
        "matrix" => ResultType::Matrix,
        other @ ("scalar" | "string") => return Err(QueryError::NotSeries(other.to_owned())),
        _ => return Err(garbage()),
    };
    let all: Vec<IgnoredAny> = serde_json::from_str(data.result.get()).map_err(|_| garbage())?;
    if all.len() > MAX_SERIES {
        return Err(QueryError::Unavailable(format!(
            "it answered with more than {MAX_SERIES} series"
        )));
    }
    let series: Vec<WireSeries> = serde_json::from_str(data.result.get()).map_err(|_| garbage())?;
    let series = series.into_iter().map(|mut series| {
        series.values.extend(series.value);
        Series {
            labels: series.metric,
            points: series.values,
        }
    });
    let warnings = envelope.warnings.into_iter().flatten();
    Ok(Answer {
        result_type,
        series: series.collect(),
        warnings: warnings.map(|text| truncate(text, MAX_TEXT)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn success(result_type: &str, result: &str) -> Result<Answer, QueryError> {
        let data = format!(r#"{{"resultType": "{result_type}", "result": {result}}}"#);
        let body = format!(r#"{{"status": "success", "data": {data}, "warnings": ["partial"]}}"#);
        read(StatusCode::OK, body.as_bytes())
    }

    #[test]
    fn vectors_and_matrices_are_read_with_their_warnings() {
        let vector = success(
            "vector",
            r#"[{"metric": {"a": "b"}, "value": [1.001, "+Inf"]}]"#,
        );
        let vector = vector.unwrap();
        assert_eq!(vector.warnings, ["partial"]);
        assert_eq!(vector.series[0].labels["a"], "b");
        assert_eq!(vector.series[0].points[0].time.as_millisecond(), 1001);
        assert!(vector.series[0].points[0].value.is_infinite());

        let matrix = success(
            "matrix",
            r#"[{"metric": {}, "values": [[1, "2"], [3, "NaN"]]}]"#,
        );
        let matrix = matrix.unwrap();
        assert_eq!(matrix.result_type, ResultType::Matrix);
        assert!(matrix.series[0].points[1].value.is_nan());
    }

    #[test]
    fn too_many_series_are_refused() {
        let result = |count| format!("[{}]", vec![r#"{"metric":{}}"#; count].join(","));
        assert!(success("vector", &result(MAX_SERIES)).is_ok());
        assert!(success("vector", &result(MAX_SERIES + 1)).is_err());
    }

    #[test]
    fn nothing_else_passes_for_an_empty_result() {
        let scalar = QueryError::NotSeries("scalar".into());
        assert_eq!(success("scalar", r#"[1, "2"]"#), Err(scalar));
        assert!(success("vector", "null").is_err());
        for body in ["", "<html>", "{}", r#"{"status": "success"}"#] {
            assert!(read(StatusCode::OK, body.as_bytes()).is_err(), "{body}");
        }
        let refusal = br#"{"status": "error", "errorType": "bad_data", "error": "parse error"}"#;
        let refused = QueryError::Refused("parse error".into());
        assert_eq!(read(StatusCode::BAD_REQUEST, refusal), Err(refused));
    }
}

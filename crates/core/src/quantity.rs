//! Kubernetes' resource quantities, compared exactly.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Text;

const NANOS: i128 = 1_000_000_000;
/// Kubernetes does not represent more than this either.
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10⁻⁹ upward, by factors of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An amount such as `20Gi`. Every spelling of one amount is equal.
///
/// As in Kubernetes, it is rounded away from zero to a billionth and capped at 2⁶³ − 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "Wire", into = "String")]
// An aligned `i128` would pad every view and status that holds one.
#[repr(C, packed)]
pub struct Quantity {
    nanos: i128,
}

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 20Gi or 500M")]
pub struct QuantityError(Text);

impl Quantity {
    /// No amount.
    pub const ZERO: Self = Self { nanos: 0 };

    /// The amount in whole units, rounded up.
    pub fn bytes(self) -> i64 {
        let whole = self.nanos / NANOS + i128::from(self.nanos % NANOS > 0);
        i64::try_from(whole).unwrap_or(i64::MAX)
    }

    fn capped(nanos: i128) -> Self {
        Self {
            nanos: nanos.clamp(-MAX_NANOS, MAX_NANOS),
        }
    }
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self::capped(i128::from(units) * NANOS)
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::capped(self.nanos + other.nanos)
    }
}

impl std::ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::capped(self.nanos - other.nanos)
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, |sum, amount| sum + amount)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text.trim()).ok_or_else(|| QuantityError(text.into()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let (factor, exponent) = scale(suffix)?;
    let digits = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|digit| digit - b'0');
    let exponent = exponent + 9 - i64::try_from(fraction.len()).ok()?;
    let nanos = round_up(&multiply(digits, factor), exponent);
    Some(Quantity::capped(if text.starts_with('-') {
        -nanos
    } else {
        nanos
    }))
}

/// What a suffix multiplies by: a power of two, and the exponent of a power of ten.
fn scale(suffix: &str) -> Option<(i128, i64)> {
    if let Some((_, steps)) = BINARY_SUFFIXES
        .iter()
        .zip(0..)
        .find(|(name, _)| **name == suffix)
    {
        return Some((1024_i128.pow(steps), 0));
    }
    if let Some((_, steps)) = DECIMAL_SUFFIXES
        .iter()
        .zip(-3..)
        .find(|(name, _)| **name == suffix)
    {
        return Some((1, 3 * steps));
    }
    Some((
        1,
        suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
    ))
}

/// Long multiplication, since the digits may exceed any integer type. Least significant first.
fn multiply(digits: impl DoubleEndedIterator<Item = u8>, factor: i128) -> Vec<i128> {
    let mut product = Vec::new();
    let mut carry = 0;
    for digit in digits.rev() {
        carry += i128::from(digit) * factor;
        product.push(carry % 10);
        carry /= 10;
    }
    while carry > 0 {
        product.push(carry % 10);
        carry /= 10;
    }
    product
}

/// The digits times ten to the `exponent`, rounded up and saturating.
fn round_up(digits: &[i128], exponent: i64) -> i128 {
    let dropped = usize::try_from(-exponent).unwrap_or(0).min(digits.len());
    let (fraction, whole) = digits.split_at(dropped);
    let zeros = u32::try_from(exponent.clamp(0, 39)).unwrap_or(0);
    whole
        .iter()
        .rfold(0_i128, |value, digit| {
            value.saturating_mul(10).saturating_add(*digit)
        })
        .saturating_mul(10_i128.saturating_pow(zeros))
        .saturating_add(fraction.iter().any(|digit| *digit != 0).into())
}

/// Prints the shorter of the binary and the decimal spelling.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        let decimal = format_with_suffix(self.nanos, 1000, &DECIMAL_SUFFIXES);
        let binary = (self.nanos % NANOS == 0)
            .then(|| format_with_suffix(self.nanos / NANOS, 1024, &BINARY_SUFFIXES));
        f.write_str(
            &binary
                .filter(|binary| binary.len() <= decimal.len())
                .unwrap_or(decimal),
        )
    }
}

fn format_with_suffix(mut amount: i128, base: i128, suffixes: &[&str]) -> String {
    let mut spelling = String::new();
    for suffix in suffixes {
        spelling = format!("{amount}{suffix}");
        if amount % base != 0 {
            break;
        }
        amount /= base;
    }
    spelling
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wire {
    Text(Text),
    Number(serde_json::Number),
}

impl TryFrom<Wire> for Quantity {
    type Error = QuantityError;

    fn try_from(wire: Wire) -> Result<Self, QuantityError> {
        match wire {
            Wire::Text(text) => text.parse(),
            Wire::Number(number) => number.to_string().parse(),
        }
    }
}

impl From<Quantity> for String {
    fn from(quantity: Quantity) -> Self {
        quantity.to_string()
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 64,
            "pattern": r"^\s*\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,9})?\s*$",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_of_an_amount_is_equal() {
        for spelling in [
            "1.5Gi",
            "1536Mi",
            "+1610612736",
            "1.610612736G",
            "1610612736000m",
            "1.610612736e9",
            "161061273600E-2",
            " 01.50Gi ",
        ] {
            assert_eq!(
                quantity(spelling),
                Quantity::from(1_610_612_736),
                "{spelling}"
            );
        }
        assert_eq!(quantity("1E"), quantity("1e18"));
        assert_eq!(quantity(".5Ki"), quantity("512."));
    }

    #[test]
    fn comparison_is_exact_beyond_a_float() {
        assert!(quantity("9007199254740993") > quantity("8Pi"));
        assert!(quantity("1.000000000000000000000000000000000000000000001Ei") > quantity("1Ei"));
        assert!(quantity("20G") < quantity("19Gi"));
    }

    #[test]
    fn extremes_round_and_cap_as_in_kubernetes() {
        assert_eq!(quantity("1e-2000000000"), quantity("1n"));
        assert_eq!(quantity("1e2000000000"), Quantity::from(i64::MAX));
        assert_eq!(quantity("0e2000000000"), Quantity::ZERO);
        assert_eq!(quantity("9Ei"), Quantity::from(i64::MAX));
        assert_eq!(quantity("1001m").bytes(), 2);
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "", "Gi", ".", "1.2.3", "20GB", "20gi", "1K", "1e", "--1", "1 Gi", "１",
        ] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn prints_the_shortest_spelling() {
        for text in ["0", "20Gi", "20G", "1536Mi", "500m", "1023", "-15Gi"] {
            assert_eq!(quantity(text).to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_printed_quantity_parses_to_the_same_amount(text in r"-?[0-9]{1,12}(\.[0-9]{1,12})?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,2})?") {
            let amount = quantity(&text);
            prop_assert_eq!(quantity(&amount.to_string()), amount);
        }
    }
}

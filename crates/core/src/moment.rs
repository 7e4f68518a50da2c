//! A compact timestamp for views, and rounding for statuses.

use std::fmt;
use std::num::NonZeroU64;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::Text;

/// A timestamp with microsecond precision, the finest that Kubernetes uses. It takes eight bytes
/// even when optional, where a [`Timestamp`] takes 24.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "Text")]
#[repr(C, packed)]
pub struct Moment {
    /// Counted from `i64::MIN`, which is long before the earliest [`Timestamp`].
    microseconds: NonZeroU64,
}

impl Moment {
    /// Converts to a [`Timestamp`].
    pub fn time(self) -> Timestamp {
        let since_epoch = i64::MIN.wrapping_add_unsigned(self.microseconds.get());
        Timestamp::from_microsecond(since_epoch).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        let microseconds = NonZeroU64::new(time.as_microsecond().abs_diff(i64::MIN));
        Self {
            microseconds: microseconds.unwrap_or(NonZeroU64::MIN),
        }
    }
}

/// Parses RFC 3339, and clamps a time that a [`Timestamp`] cannot hold. That type ends a day before
/// the year 9999 does. The API server accepts that day, and a zone offset can move a time into the
/// year 10000 or -1.
impl TryFrom<Text> for Moment {
    type Error = jiff::Error;

    fn try_from(text: Text) -> Result<Self, Self::Error> {
        match text.parse::<Timestamp>() {
            Err(_) if text.starts_with("9999-12-3") || text.starts_with("10000-01-0") => {
                Ok(whole_second(Timestamp::MAX).into())
            }
            Err(_) if text.starts_with("-0001-12-3") => Ok(Timestamp::MIN.into()),
            parsed => parsed.map(Self::from),
        }
    }
}

/// For `deserialize_with`: reads an optional [`Timestamp`], clamped like a [`Moment`], so that an
/// extreme time does not make the whole object undecodable.
pub fn deserialize_clamped_time<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<Moment>::deserialize(from)?.map(Moment::time))
}

impl Default for Moment {
    fn default() -> Self {
        Timestamp::UNIX_EPOCH.into()
    }
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.time().fmt(f)
    }
}

/// Drops the fraction of a second, as for a schedule's slot or a time in a status.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn times() -> impl Strategy<Value = Timestamp> {
        let [first, last] = [Timestamp::MIN, Timestamp::MAX].map(Timestamp::as_second);
        prop_oneof![first * 1_000_000..=last * 1_000_000, -2_i64..=2]
            .prop_map(|microseconds| Timestamp::from_microsecond(microseconds).unwrap())
    }

    #[test]
    fn every_time_that_the_api_server_can_send_is_read() {
        let read = |text: &str| Moment::try_from(Text::from(text)).map(Moment::time);
        let last = whole_second(Timestamp::MAX);
        assert_eq!(read("9999-12-31T23:59:59Z").unwrap(), last);
        assert_eq!(read("10000-01-01T09:59:59Z").unwrap(), last);
        assert_eq!(read("-0001-12-31T14:00:00Z").unwrap(), Timestamp::MIN);
        assert!(read("0000-01-01T00:00:00Z").unwrap() < Timestamp::UNIX_EPOCH);
        assert!(read("tomorrow").is_err());
    }

    proptest! {
        #[test]
        fn a_time_keeps_its_value_and_its_order(a in times(), b in times()) {
            prop_assert_eq!(Moment::from(a).time(), a);
            prop_assert_eq!(Moment::from(a).cmp(&b.into()), a.cmp(&b));
        }
    }
}

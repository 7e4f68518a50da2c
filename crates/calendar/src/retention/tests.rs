use proptest::{collection::vec, prelude::*, sample::select};

use super::{Keep::*, *};
use crate::testing::{at, clock_change, minutes, seeded, zone};

const NOW: &str = "2030-01-01T00:00:00Z";

fn days(count: u64) -> Duration {
    Duration::from_hours(24 * count)
}

/// One backup a day, from 2026-01-01 on.
fn dailies(count: u64) -> Vec<Timestamp> {
    (0..count)
        .map(|day| at("2026-01-01T02:00:00Z") + days(day))
        .collect()
}

fn prune(
    policy: &Retention,
    times: &[Timestamp],
    zone: &TimeZone,
    now: Timestamp,
) -> Vec<Timestamp> {
    let judged = times.iter().zip(policy.judge(times, zone, now));
    judged
        .filter(|(_, verdict)| verdict.is_kept())
        .map(|(&time, _)| time)
        .collect()
}

/// The month and day of each survivor.
fn survivors(policy: &Retention, times: &[Timestamp]) -> String {
    let kept = prune(policy, times, &TimeZone::UTC, at(NOW));
    kept.iter()
        .map(|time| time.strftime("%m-%d").to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

fn explain(policy: &Retention, times: &[&str], zone_name: &str) -> Vec<String> {
    let times: Vec<_> = times.iter().map(|time| at(&format!("{time}Z"))).collect();
    let words = |verdict| match verdict {
        Verdict::Keep(reasons) => reasons
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", "),
        gone => format!("{gone:?}"),
    };
    policy
        .judge(&times, &zone(zone_name), at(NOW))
        .into_iter()
        .map(words)
        .collect()
}

/// <https://github.com/velero-io/velero/issues/5317>
#[test]
fn one_policy_keeps_dailies_weeklies_and_monthlies() {
    let policy = Retention {
        daily: Latest(7),
        weekly: Latest(4),
        monthly: Latest(3),
        ..Retention::default()
    };
    assert_eq!(
        survivors(&policy, &dailies(90)),
        "01-31 02-28 03-15 03-22 03-25 03-26 03-27 03-28 03-29 03-30 03-31"
    );
}

#[test]
fn a_rule_with_periods_to_spare_keeps_the_oldest() {
    let monthly = |monthly| {
        survivors(
            &Retention {
                monthly,
                ..Retention::default()
            },
            &dailies(40),
        )
    };
    assert_eq!(monthly(Latest(2)), "01-31 02-09");
    assert_eq!(monthly(Latest(3)), "01-01 01-31 02-09");
    assert_eq!(monthly(Unlimited), "01-01 01-31 02-09");
}

#[test]
fn verdicts_have_reasons_and_follow_the_order_of_the_input() {
    let policy = Retention {
        last: Latest(1),
        hourly: Latest(2),
        yearly: Unlimited,
        ..Retention::default()
    };
    let times = [
        "2026-05-01T09:10",
        "2026-05-01T09:50",
        "2026-01-01T00:00",
        "2026-05-01T03:00",
    ];
    assert_eq!(
        explain(&policy, &times, "UTC"),
        [
            "Surplus",
            "newest, last, hourly, yearly",
            "oldest yearly",
            "hourly"
        ]
    );
}

#[test]
fn periods_follow_the_zone_and_iso_weeks() {
    let policy = Retention {
        weekly: Latest(2),
        ..Retention::default()
    };
    let times = [
        "2027-01-03T20:00",
        "2027-01-03T10:00",
        "2026-12-28T10:00",
        "2026-12-27T10:00",
    ];
    assert_eq!(
        explain(&policy, &times, "UTC"),
        ["newest, weekly", "Surplus", "Surplus", "weekly"]
    );
    assert_eq!(
        explain(&policy, &times, "Asia/Tokyo"),
        ["newest, weekly", "weekly", "Surplus", "Surplus"]
    );
}

#[test]
fn max_age_counts_back_from_the_newest_and_overrides_the_rules() {
    let alone = Retention {
        max_age: Some(days(3)),
        ..Retention::default()
    };
    assert_eq!(survivors(&alone, &dailies(10)), "01-08 01-09 01-10");
    assert_eq!(
        survivors(
            &Retention {
                daily: Unlimited,
                ..alone
            },
            &dailies(10)
        ),
        "01-08 01-09 01-10"
    );
    assert_eq!(
        survivors(
            &Retention {
                last: Latest(2),
                ..alone
            },
            &dailies(10)
        ),
        "01-09 01-10"
    );
    assert_eq!(
        explain(&alone, &["2026-01-01T00:00"], "UTC"),
        ["newest, within maxAge"]
    );
    assert_eq!(
        explain(&alone, &["2026-01-01T00:00", "2026-02-01T00:00"], "UTC"),
        ["Expired", "newest, within maxAge"]
    );
}

#[test]
fn a_backup_dated_in_the_future_causes_no_deletion() {
    let policy = Retention {
        last: Latest(2),
        max_age: Some(days(3)),
        ..Retention::default()
    };
    let times = ["2099-01-01T00:00", "2026-01-02T00:00", "2026-01-01T00:00"];
    assert_eq!(
        explain(&policy, &times, "UTC"),
        ["dated in the future", "newest, last", "last"]
    );
}

#[test]
fn an_empty_policy_keeps_everything() {
    assert_eq!(
        survivors(&Retention::default(), &dailies(3)),
        "01-01 01-02 01-03"
    );
    assert_eq!(survivors(&Retention::default(), &[]), "");
}

#[test]
fn minus_one_is_the_only_negative_count() {
    assert_eq!(Keep::try_from(3), Ok(Latest(3)));
    assert_eq!(Keep::try_from(-1), Ok(Unlimited));
    assert_eq!(Keep::try_from(-2), Err(KeepError(-2)));
}

fn policy() -> impl Strategy<Value = Retention> {
    let keep =
        prop_oneof![5 => Just(Latest(0)), 4 => (1..6_u32).prop_map(Latest), 1 => Just(Unlimited)];
    let max_age = prop_oneof![Just(0), 0..100_u64, 0..20_000_u64].prop_map(Duration::from_hours);
    (
        proptest::array::uniform6(keep),
        proptest::option::of(max_age),
    )
        .prop_map(
            |([last, hourly, daily, weekly, monthly, yearly], max_age)| Retention {
                last,
                hourly,
                daily,
                weekly,
                monthly,
                yearly,
                max_age,
            },
        )
}

/// A zone, backups at all distances from a clock change, and a present that some of them follow.
fn history() -> impl Strategy<Value = (&'static str, Vec<Timestamp>, Timestamp)> {
    let offset = || {
        (-40..20_i64, select(&[5, 60, 1_440, 30_000][..]))
            .prop_map(|(count, unit)| minutes(count * unit))
    };
    (clock_change(), vec(offset(), 1..50), offset()).prop_map(|((name, change), offsets, now)| {
        (
            name,
            offsets.into_iter().map(|offset| change + offset).collect(),
            change + now.abs(),
        )
    })
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn never_removes_the_newest(policy in policy(), (name, times, now) in history()) {
        let kept = prune(&policy, &times, &zone(name), now);
        prop_assert_eq!(kept.iter().max(), times.iter().max());
        let newest_past = |times: &[Timestamp]| times.iter().copied().filter(|&time| time <= now).max();
        prop_assert_eq!(newest_past(&kept), newest_past(&times));
    }

    #[test]
    fn pruning_twice_equals_pruning_once(policy in policy(), (name, times, now) in history()) {
        let once = prune(&policy, &times, &zone(name), now);
        prop_assert_eq!(prune(&policy, &once, &zone(name), now), once);
    }

    #[test]
    fn an_interrupted_pruning_ends_the_same(
        policy in policy(),
        (name, times, now) in history(),
        deleted in vec(any::<bool>(), 50),
    ) {
        let zone = zone(name);
        let left: Vec<_> = times
            .iter()
            .zip(policy.judge(&times, &zone, now))
            .zip(deleted)
            .filter_map(|((&time, verdict), deleted)| (verdict.is_kept() || !deleted).then_some(time))
            .collect();
        prop_assert_eq!(prune(&policy, &left, &zone, now), prune(&policy, &times, &zone, now));
    }
}

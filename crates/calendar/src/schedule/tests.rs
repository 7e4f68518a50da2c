use std::{collections::BTreeSet, iter};

use jiff::civil::DateTime;
use proptest::{collection::btree_set, prelude::*, sample::select};

use super::*;
use crate::{
    format_duration,
    testing::{at, clock_change, minutes, seeded, zone},
};

/// A Thursday.
const ANCHOR: &str = "2026-01-01T00:00:00Z";

fn parse(expression: &str, zone_name: &str) -> Result<Schedule, ScheduleError> {
    Schedule::parse(expression, &zone(zone_name), at(ANCHOR))
}

fn slots(schedule: &Schedule, after: Timestamp) -> impl Iterator<Item = Timestamp> {
    iter::successors(schedule.next_after(after), |&slot| {
        schedule.next_after(slot)
    })
}

/// Checks the next slots, which are written in UTC like `2026-01-02T03:04`.
#[track_caller]
fn assert_slots(expression: &str, after: &str, expected: &str) {
    let expected: Vec<_> = expected
        .split(' ')
        .map(|slot| at(&format!("{slot}Z")))
        .collect();
    let schedule = parse(expression, "UTC").unwrap();
    let found: Vec<_> = slots(&schedule, at(after)).take(expected.len()).collect();
    assert_eq!(found, expected, "{expression}");
}

#[test]
fn accepts_the_cron_syntax_of_kubernetes() {
    for (expression, expected) in [
        (
            "0 9 * * 1-5",
            "2026-01-01T09:00 2026-01-02T09:00 2026-01-05T09:00",
        ),
        (
            "5/30 ? ? ? ?",
            "2026-01-01T00:05 2026-01-01T00:35 2026-01-01T01:05",
        ),
        ("*/60 * * * *", "2026-01-01T01:00 2026-01-01T02:00"),
        (
            "0 0 * * MON/2",
            "2026-01-02T00:00 2026-01-05T00:00 2026-01-07T00:00",
        ),
        (
            "0 0 31 feb-may *",
            "2026-03-31T00:00 2026-05-31T00:00 2027-03-31T00:00",
        ),
        ("0 0 29 2 *", "2028-02-29T00:00 2032-02-29T00:00"),
        ("0 0 * * Sunday", "2026-01-04T00:00 2026-01-11T00:00"),
        ("0 0 * * tues-Thurs", "2026-01-06T00:00 2026-01-07T00:00"),
        (
            "0 0 * * Friday-Sunday",
            "2026-01-02T00:00 2026-01-03T00:00 2026-01-04T00:00 2026-01-09T00:00",
        ),
        ("0 0 1 September *", "2026-09-01T00:00 2027-09-01T00:00"),
        ("0, 3 * * *", "2026-01-01T03:00 2026-01-02T03:00"),
        ("@hourly", "2026-01-01T01:00 2026-01-01T02:00"),
        ("@daily", "2026-01-02T00:00 2026-01-03T00:00"),
        ("@weekly", "2026-01-04T00:00 2026-01-11T00:00"),
        ("@monthly", "2026-02-01T00:00 2026-03-01T00:00"),
        ("@yearly", "2027-01-01T00:00 2028-01-01T00:00"),
        ("@every 1.5h", "2026-01-01T01:30 2026-01-01T03:00"),
        ("@every 2900ms", "2026-01-01T00:00:02 2026-01-01T00:00:04"),
        ("@every 1ms", "2026-01-01T00:00:01 2026-01-01T00:00:02"),
        ("TZ=Asia/Kolkata @daily", "2026-01-01T18:30"),
    ] {
        assert_slots(expression, ANCHOR, expected);
    }
}

#[test]
fn either_day_field_matches_when_both_are_restricted() {
    for (expression, expected) in [
        (
            "0 0 6 * mon",
            "2026-01-05T00:00 2026-01-06T00:00 2026-01-12T00:00",
        ),
        ("0 0 */10 * mon", "2026-01-05T00:00 2026-01-11T00:00"),
        ("0 0 1-31 * mon", "2026-01-02T00:00 2026-01-03T00:00"),
        ("0 0 6,*/1 * mon", "2026-01-05T00:00 2026-01-12T00:00"),
        ("0 0 30 2 mon", "2026-02-02T00:00 2026-02-09T00:00"),
    ] {
        assert_slots(expression, ANCHOR, expected);
    }
}

#[test]
fn reads_expressions_as_people_type_them() {
    for (typed, clean) in [
        ("0 0 * * 7", "0 0 * * 0"),
        ("0 0 * * 5-7", "0 0 * * 0,5,6"),
        ("0 0 * * 7/2", "0 0 * * 0"),
        ("\t0  0 * Jan\u{a0}SUN\n", "0 0 * 1 0"),
        ("0, 30 2 * * mon , fri", "0,30 2 * * 1,5"),
        (" @MIDNIGHT ", "@daily"),
        ("@Annually", "@yearly"),
        ("@EVERY  1H 30M", "@every 90m"),
        ("@every 1d", "@every 24h"),
        (
            " cron_tz = asia/tokyo\t0 2 * * *",
            "CRON_TZ=Asia/Tokyo 0 2 * * *",
        ),
    ] {
        let first = |text| {
            slots(&parse(text, "").unwrap(), at(ANCHOR))
                .take(9)
                .collect::<Vec<_>>()
        };
        assert_eq!(first(typed), first(clean), "{typed}");
    }
}

#[test]
fn names_the_cause_of_a_refusal() {
    for (expression, message) in [
        ("", "found 0"),
        ("* * * *", "found 4"),
        ("CRON_TZ=UTC", "found 0"),
        ("0 0 2 * * *", "found six fields"),
        (
            "60 * * * *",
            r#"minute "60": expected a number from 0 to 59"#,
        ),
        (
            "0 1,24 * * *",
            r#"hour "24": expected a number from 0 to 23"#,
        ),
        ("0 0 L * *", "day of month"),
        ("0 0 0 * *", "from 1 to 31"),
        ("0 0 * 13 *", "or a name from jan to dec"),
        ("0 0 * * 8", "from 0 to 7"),
        ("0 0 * * 1#2", "day of week"),
        ("5-1 * * * *", "runs backwards"),
        ("*/0 * * * *", "step must be"),
        (", * * * *", "list is empty"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 4,6 ?", "never fires"),
        ("@reboot", r#"unknown alias "@reboot""#),
        ("@every", "duration is empty"),
        ("@every 0s", "above zero"),
        ("@every -1h", "negative"),
        (
            "TZ=Mars/Olympus @daily",
            r#"unknown time zone "Mars/Olympus""#,
        ),
        (
            &format!("{}0 * * * *", "0,".repeat(600)),
            "longer than 1024",
        ),
    ] {
        let error = parse(expression, "UTC").unwrap_err().to_string();
        assert!(error.contains(message), "{expression}: {error}");
    }
}

#[test]
fn a_prefix_overrides_only_the_default_zone() {
    let expression = "CRON_TZ=Asia/Kolkata @daily";
    for setting in ["UTC", "asia/kolkata", "Asia/Calcutta"] {
        assert_eq!(
            parse(expression, setting).unwrap().zone(),
            &zone("Asia/Kolkata")
        );
    }
    assert_eq!(
        parse(expression, "Europe/Berlin").unwrap_err(),
        ScheduleError::ZoneConflict {
            prefix: "Asia/Kolkata".into(),
            setting: "Europe/Berlin".into()
        }
    );
}

#[test]
fn a_fixed_time_runs_at_the_end_of_a_gap() {
    let check = |fields, expected| {
        assert_slots(
            &format!("TZ=Europe/Berlin {fields}"),
            "2026-03-29T00:40:00Z",
            expected,
        );
    };
    check("30 2 * * *", "2026-03-29T01:00 2026-03-30T00:30");
    check(
        "0,30 2,3 * * *",
        "2026-03-29T01:00 2026-03-29T01:30 2026-03-30T00:00",
    );
    check("0 */2 * * *", "2026-03-29T01:00 2026-03-29T02:00");
    check("30 * * * *", "2026-03-29T01:30 2026-03-29T02:30");
}

#[test]
fn only_schedules_for_every_hour_run_twice_in_a_repeated_hour() {
    let check = |fields, expected| {
        assert_slots(
            &format!("TZ=Europe/Berlin {fields}"),
            "2026-10-24T23:50:00Z",
            expected,
        );
    };
    check("0 2 * * *", "2026-10-25T00:00 2026-10-26T01:00");
    check(
        "*/30 2 * * *",
        "2026-10-25T00:00 2026-10-25T00:30 2026-10-26T01:00",
    );
    check("0 */2 * * *", "2026-10-25T00:00 2026-10-25T03:00");
    check(
        "*/30 * * * *",
        "2026-10-25T00:00 2026-10-25T00:30 2026-10-25T01:00 2026-10-25T01:30",
    );
}

#[test]
fn every_counts_from_the_anchor() {
    assert_slots("@every 6h", "2026-01-03T07:12:13.5Z", "2026-01-03T12:00");
    assert_slots("@every 6h", "2020-01-01T00:00:00Z", "2026-01-01T06:00");
}

#[test]
fn a_slot_is_due_after_the_mark_and_up_to_now() {
    for expression in ["@hourly", "@every 1h"] {
        let schedule = parse(expression, "UTC").unwrap();
        let today = |time| at(&format!("2026-01-01T{time}Z"));
        let due = |mark, now| {
            schedule
                .due(today(mark), today(now))
                .map(|due| (due.slot, due.missed))
        };
        assert_eq!(due("00:00", "00:59:59.9"), None);
        assert_eq!(due("00:59:59.9", "01:00"), Some((today("01:00"), 0)));
        assert_eq!(due("01:00", "01:00"), None);
        assert_eq!(due("01:00", "05:30"), Some((today("05:00"), 3)));
        assert_eq!(due("05:00", "01:00"), None);
    }
}

#[test]
fn counts_the_slots_of_a_long_outage() {
    let (now, days) = (at("2036-01-01T00:00:00Z"), 3_652);
    for (expression, per_day) in [
        ("@every 1s", 86_400),
        ("* * * * *", 1_440),
        ("0 1,2 * * *", 2),
    ] {
        let due = parse(expression, "Europe/Berlin")
            .unwrap()
            .due(at(ANCHOR), now);
        assert_eq!(
            due,
            Some(Due {
                slot: now,
                missed: days * per_day - 1
            }),
            "{expression}"
        );
    }
}

#[test]
fn there_are_no_slots_at_the_limits_of_a_timestamp() {
    for expression in ["@yearly", "@every 1s", "@every 106751d"] {
        let schedule = parse(expression, "Pacific/Apia").unwrap();
        assert_eq!(schedule.next_after(Timestamp::MAX), None);
        assert_eq!(schedule.due(Timestamp::MAX, Timestamp::MIN), None);
        assert!(schedule.next_after(Timestamp::MIN).is_some());
        assert!(schedule.due(Timestamp::MIN, Timestamp::MAX).is_some());
    }
}

#[test]
fn the_shortest_interval_ignores_clock_changes() {
    for (expression, expected) in [
        ("@every 90s", "1m30s"),
        ("* * * * *", "1m"),
        ("*/7 * * * *", "4m"),
        ("*/7 3 * * *", "7m"),
        ("59 2,3 * * *", "1h"),
        ("@daily", "1d"),
        ("0 1,23 * * *", "2h"),
        ("0 1,23 * * mon", "22h"),
        ("0 0 * * mon,fri", "3d"),
        ("0 0 1,29 2,3 *", "1d"),
        ("0 0 1,28 * *", "1d"),
        ("0 0 29 2 mon", "1d"),
        ("@weekly", "7d"),
        ("@monthly", "28d"),
        ("@yearly", "365d"),
        ("0 0 29 2 *", "1461d"),
    ] {
        let interval = parse(expression, "Europe/Berlin")
            .unwrap()
            .shortest_interval();
        assert_eq!(format_duration(interval), expected, "{expression}");
    }
}

/// A schedule as plain sets, where `None` is `*`.
#[derive(Debug)]
struct Model {
    minutes: Option<BTreeSet<i8>>,
    hours: Option<BTreeSet<i8>>,
    days: Option<BTreeSet<i8>>,
    weekdays: Option<BTreeSet<i8>>,
}

fn model() -> impl Strategy<Value = Model> {
    use proptest::option::weighted;
    let hour = prop_oneof![3 => 0..4_i8, 1 => Just(23), 1 => 0..24_i8];
    let minute = prop_oneof![select(&[0, 1, 30, 45][..]), 0..60_i8];
    (
        weighted(0.9, btree_set(minute, 1..4)),
        weighted(0.75, btree_set(hour, 1..4)),
        weighted(0.25, btree_set(1..=31_i8, 1..16)),
        weighted(0.25, btree_set(0..7_i8, 1..5)),
    )
        .prop_map(|(minutes, hours, days, weekdays)| Model {
            minutes,
            hours,
            days,
            weekdays,
        })
}

impl Model {
    fn expression(&self) -> String {
        [
            &self.minutes,
            &self.hours,
            &self.days,
            &None,
            &self.weekdays,
        ]
        .map(|field| match field {
            Some(values) => values
                .iter()
                .map(i8::to_string)
                .collect::<Vec<_>>()
                .join(","),
            None => "*".to_owned(),
        })
        .join(" ")
    }

    fn matches(&self, wall: DateTime) -> bool {
        let has = |field: &Option<BTreeSet<i8>>, value| {
            field.as_ref().is_none_or(|set| set.contains(&value))
        };
        let day = has(&self.days, wall.day());
        let weekday = has(&self.weekdays, wall.weekday().to_sunday_zero_offset());
        let either = self.days.is_some() && self.weekdays.is_some();
        has(&self.minutes, wall.minute())
            && has(&self.hours, wall.hour())
            && if either {
                day || weekday
            } else {
                day && weekday
            }
    }

    /// Watches the clock minute by minute. Picked hours run when it first reaches or passes them.
    fn watch(&self, zone: &TimeZone, after: Timestamp, length: i64) -> Vec<Timestamp> {
        let mut reached = zone.to_datetime(after);
        (1..=length)
            .map(|minute| after + minutes(minute))
            .filter(|&instant| {
                let wall = zone.to_datetime(instant);
                if self.hours.is_none() {
                    return self.matches(wall);
                }
                let mut fires = false;
                while reached < wall {
                    reached += minutes(1);
                    fires |= self.matches(reached);
                }
                fires
            })
            .collect()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn agrees_with_watching_the_clock_through_a_change(
        (name, change) in clock_change(),
        model in model(),
        mark in prop_oneof![-2..=2_i64, -200..200_i64],
    ) {
        let schedule = parse(&model.expression(), name).unwrap();
        let (start, end) = (change - minutes(600), change + minutes(1_500));
        let expected = model.watch(&zone(name), start, 2_100);

        // Starting anywhere, even within a repeated hour, must give the same slots.
        for after in [start, change + minutes(mark), change - Duration::from_secs(1)] {
            let expected: Vec<_> = expected.iter().copied().filter(|&slot| slot > after).collect();
            let found: Vec<_> = slots(&schedule, after).take_while(|&slot| slot <= end).collect();
            prop_assert_eq!(&found, &expected);
            for now in [change, change + minutes(45), end] {
                let come = &expected[..expected.partition_point(|&slot| slot <= now)];
                let due = come.split_last().map(|(&slot, missed)| Due { slot, missed: missed.len() as u64 });
                prop_assert_eq!(schedule.due(after, now), due);
            }
        }
    }

    #[test]
    fn any_text_is_refused_or_fires(
        expression in "(TZ=[A-Zé]{0,3} )?(@every |@)?(([*?]|[0-9]{1,2}|mon|é)([-/,][0-9]{0,2})? ){1,6}",
    ) {
        if let Ok(schedule) = parse(&expression, "UTC") {
            prop_assert!(schedule.next_after(at(ANCHOR)) > Some(at(ANCHOR)));
        }
    }
}

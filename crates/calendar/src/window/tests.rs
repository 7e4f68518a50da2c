use proptest::{collection::vec, prelude::*, sample::subsequence};

use super::*;
use crate::testing::{at, clock_change, minutes, seeded, zone};

const DAILY: &[&str] = &[];

fn window(days: &[&str], from: &str, to: &str, zone_name: &str) -> Window {
    Window::parse(days, from, to, &zone(zone_name)).unwrap()
}

/// An instant in 2026, written in UTC like `01-02T03:04`. January 3 is a Saturday.
fn on(time: &str) -> Timestamp {
    at(&format!("2026-{time}Z"))
}

fn open_until(time: &str) -> WindowState {
    WindowState::Open {
        closes: Some(on(time)),
    }
}

fn closed_until(time: &str) -> WindowState {
    WindowState::Closed {
        opens: Some(on(time)),
    }
}

#[test]
fn no_windows_means_always() {
    assert!(Windows::default().is_open(on("01-01T00:00")));
    assert_eq!(
        Windows::default().state(on("01-01T00:00")),
        WindowState::Open { closes: None }
    );
}

#[test]
fn an_overnight_window_belongs_to_the_day_on_which_it_opens() {
    let windows = Windows(vec![window(&["Fri"], "21:00", "05:00", "UTC")]);
    assert_eq!(
        windows.state(on("01-02T01:00")),
        closed_until("01-02T21:00")
    );
    assert_eq!(windows.state(on("01-02T21:00")), open_until("01-03T05:00"));
    assert_eq!(windows.state(on("01-03T01:00")), open_until("01-03T05:00"));
    assert_eq!(
        windows.state(on("01-03T05:00")),
        closed_until("01-09T21:00")
    );
}

#[test]
fn equal_times_mean_the_whole_day() {
    let windows = Windows(vec![window(&["sat", "sun"], "9:00", "09:00", "Asia/Tokyo")]);
    assert_eq!(
        windows.state(on("01-01T00:00")),
        closed_until("01-02T15:00")
    );
    assert_eq!(windows.state(on("01-02T15:00")), open_until("01-04T15:00"));
}

#[test]
fn windows_that_touch_count_as_one() {
    let windows = Windows(vec![
        window(DAILY, "13:00", "14:00", "Europe/Berlin"),
        window(DAILY, "10:00", "12:00", "UTC"),
        window(DAILY, "10:30", "11:00", "UTC"),
    ]);
    assert_eq!(windows.state(on("01-01T10:45")), open_until("01-01T13:00"));

    let always = Windows(vec![window(DAILY, "0:00", "24:00", "Europe/Berlin")]);
    assert_eq!(
        always.state(on("01-01T00:00")),
        WindowState::Open { closes: None }
    );

    let all_winter = Windows(vec![
        window(DAILY, "0:00", "12:00", "UTC"),
        window(DAILY, "12:00", "0:00", "Europe/London"),
    ]);
    assert_eq!(
        all_winter.state(on("01-01T00:00")),
        open_until("03-29T23:00")
    );
}

#[test]
fn a_bound_takes_effect_when_the_clock_first_reaches_it() {
    let sunday = |from, to| Windows(vec![window(&["sun"], from, to, "Europe/Berlin")]);
    assert_eq!(
        sunday("2:30", "4:00").state(on("03-29T00:00")),
        closed_until("03-29T01:00")
    );
    assert_eq!(
        sunday("1:00", "2:30").state(on("03-29T00:00")),
        open_until("03-29T01:00")
    );
    assert_eq!(
        sunday("2:00", "3:00").state(on("03-22T02:00")),
        closed_until("04-05T00:00")
    );
    assert_eq!(
        sunday("2:30", "4:00").state(on("10-25T00:30")),
        open_until("10-25T03:00")
    );
    assert_eq!(
        sunday("1:00", "2:30").state(on("10-25T01:15")),
        closed_until("11-01T00:00")
    );
}

#[test]
fn reads_days_and_times_as_people_type_them() {
    assert_eq!(
        window(&[" SATURDAY ", "tues", "thu"], "2:00", " 4 : 30\n", "UTC"),
        window(&["Sat", "Tue", "Thu"], "02:00", "04:30", "UTC"),
    );
}

#[test]
fn reads_days_and_times_as_kured_does() {
    for (typed, plain) in [
        (("9am", "5pm"), ("9:00", "17:00")),
        (("12am", "12PM"), ("0:00", "12:00")),
        (("12:30am", " 09:15 pm "), ("0:30", "21:15")),
        (("0:00:00", "23:59:59"), ("0:00", "24:00")),
    ] {
        assert_eq!(
            window(&["sa", "SU", "tu", "th"], typed.0, typed.1, "UTC"),
            window(&["sat", "sun", "tue", "thu"], plain.0, plain.1, "UTC")
        );
    }
    let windows = Windows(vec![window(DAILY, "1:00:30", "2:00", "UTC")]);
    let state = windows.state(on("01-01T01:00"));
    assert_eq!(state, closed_until("01-01T01:00:30"));
}

#[test]
fn names_the_cause_of_a_refusal() {
    for day in ["", "s", "So", "Samstag", "saturdays", "mon-fri", "sät"] {
        let result = Window::parse(&[day], "1:00", "2:00", &TimeZone::UTC);
        assert_eq!(result, Err(WindowError::Day(day.into())));
    }
    for text in [
        "", "2", "2:5", "2:60", "24:01", "-1:00", "+1:00", "13pm", "0am", "pm", "1:00:60",
        "24:00:01",
    ] {
        let result = Window::parse(DAILY, "1:00", text, &TimeZone::UTC);
        assert_eq!(
            result,
            Err(WindowError::Time {
                field: "to",
                text: text.into()
            })
        );
    }
    let error = Window::parse(DAILY, "24:00", "2:00", &TimeZone::UTC).unwrap_err();
    assert!(error.to_string().starts_with(r#"from: "24:00""#), "{error}");
}

fn deckhouse(days: &[&str], from: &str, to: &str) -> Windows {
    Windows(vec![Window::parse_deckhouse(days, from, to).unwrap()])
}

#[test]
fn deckhouse_tests_the_current_day_and_includes_both_bounds() {
    let windows = deckhouse(&["Sat"], "22:00", "2:00");
    assert_eq!(
        windows.state(on("01-02T23:00")),
        closed_until("01-03T00:00")
    );
    assert_eq!(
        windows.state(on("01-03T02:00")),
        open_until("01-03T02:00:01")
    );
    assert_eq!(windows.state(on("01-03T22:00")), open_until("01-04T00:00"));
    assert_eq!(
        windows.state(on("01-04T01:00")),
        closed_until("01-10T00:00")
    );

    let state = |days, from, to| deckhouse(days, from, to).state(on("01-03T10:00"));
    assert_eq!(state(DAILY, "8:00", "10:00"), open_until("01-03T10:00:01"));
    assert_eq!(state(DAILY, "10:00", "2:00"), open_until("01-04T02:00:01"));
    assert_eq!(
        state(&["saturday"], "3:00", "3:00"),
        open_until("01-04T00:00")
    );
}

#[test]
fn an_unknown_deckhouse_day_never_matches() {
    let state = |days| deckhouse(days, "0:00", "0:00").state(on("01-01T00:00"));
    assert_eq!(
        state(&["Thurs", "Funday"]),
        WindowState::Closed { opens: None }
    );
    assert_eq!(state(&["Funday", "MON"]), closed_until("01-05T00:00"));
}

#[test]
fn windows_are_closed_at_the_limits_of_a_timestamp() {
    let windows = Windows(vec![window(&["wed"], "12:00", "12:01", "Pacific/Apia")]);
    assert_eq!(
        windows.state(Timestamp::MAX),
        WindowState::Closed { opens: None }
    );
    assert!(!windows.is_open(Timestamp::MIN));
}

const STEP: i64 = 15;
const NAMES: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// Days, and two bounds in minutes since midnight.
fn model() -> impl Strategy<Value = (Vec<&'static str>, i64, i64)> {
    let time = || prop_oneof![0..16_i64, 0..96_i64].prop_map(|steps| steps * STEP);
    (subsequence(&NAMES[..], 0..7), time(), time())
}

fn holds((days, from, to): &(Vec<&str>, i64, i64), wall: jiff::civil::DateTime) -> bool {
    let listed = |day: Weekday| {
        days.is_empty()
            || days.contains(&NAMES[usize::from(day.to_monday_zero_offset().unsigned_abs())])
    };
    let (today, time) = (
        wall.weekday(),
        i64::from(wall.hour()) * 60 + i64::from(wall.minute()),
    );
    match from.cmp(to) {
        std::cmp::Ordering::Equal => listed(today),
        std::cmp::Ordering::Less => listed(today) && (*from..*to).contains(&time),
        std::cmp::Ordering::Greater => {
            (listed(today) && time >= *from) || (listed(today.previous()) && time < *to)
        }
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn agrees_with_watching_the_clock_through_a_change(
        (name, change) in clock_change(),
        models in vec(model(), 1..3),
    ) {
        let text = |time: &i64| format!("{}:{:02}", time / 60, time % 60);
        let parsed = models.iter().map(|(days, from, to)| window(days, &text(from), &text(to), name));
        let (windows, zone) = (parsed.collect::<Windows>(), zone(name));

        let mut reached = jiff::civil::DateTime::MIN;
        let watched: Vec<_> = (-300..900)
            .map(|minute| {
                let instant = change + minutes(minute);
                reached = reached.max(zone.to_datetime(instant));
                (instant, models.iter().any(|model| holds(model, reached)))
            })
            .collect();

        for &(instant, open) in watched.iter().step_by(15) {
            prop_assert_eq!(windows.is_open(instant), open, "at {}", instant);
            let Some(&(edge, _)) = watched.iter().find(|later| later.0 > instant && later.1 != open) else {
                continue;
            };
            let expected = if open {
                WindowState::Open { closes: Some(edge) }
            } else {
                WindowState::Closed { opens: Some(edge) }
            };
            prop_assert_eq!(windows.state(instant), expected, "at {}", instant);
        }
    }
}

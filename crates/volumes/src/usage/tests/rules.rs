use holdkeeper_api::volumes::GrowthCause::{self, Bytes, Forecast, Inodes};

use super::*;
use crate::usage::sample::Problem;

fn grow(to: &str, cause: GrowthCause) -> Verdict {
    let to = size(to);
    Verdict::Grow { to, cause }
}

fn is_unknown(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Unknown(Problem::Unknown(_)))
}

#[test]
fn it_takes_two_samples_in_a_row_or_one_that_is_nearly_full() {
    let mut volume = Volume::watched(json!({}));
    for percent in [85, 79, 80] {
        assert_eq!(volume.measure(filled("10Gi", percent)), Verdict::Enough);
    }
    assert_eq!(volume.measure(filled("10Gi", 80)), grow("13Gi", Bytes));
    let verdict = Volume::watched(json!({})).measure(filled("10Gi", 96));
    assert_eq!(verdict, grow("13Gi", Bytes));
    let verdict = Volume::watched(json!({"usedPercent": 99})).measure(filled("10Gi", 96));
    assert_eq!(verdict, Verdict::Enough);
}

#[test]
fn blocks_that_are_reserved_for_root_do_not_count_as_free() {
    let mut figures = filled("10Gi", 77);
    figures.available_bytes -= bytes_of(size("512Mi"));
    assert_eq!(
        Volume::watched(json!({})).measure_twice(figures),
        grow("13Gi", Bytes)
    );
}

#[test]
fn a_repeated_measurement_is_never_a_new_sample() {
    let mut volume = Volume::new(json!({}));
    let verdicts: Vec<_> = (0..10)
        .map(|_| volume.read(by_node(5, filled("10Gi", 99))))
        .collect();
    assert!(
        verdicts[..6].iter().all(|it| *it == Verdict::Pending),
        "{verdicts:?}"
    );
    assert!(verdicts[6..].iter().all(is_unknown), "{verdicts:?}");

    let mut volume = Volume::new(json!({}));
    let scrape = Reading::Measured(Clock::Scrape(volume.now()), filled("10Gi", 85));
    assert_eq!(volume.read(scrape.clone()), Verdict::Enough);
    assert_eq!(volume.read(scrape), Verdict::Enough);
}

#[test]
fn a_sample_that_may_be_old_does_not_count() {
    let mut volume = Volume::watched(json!({}));
    for _ in 0..6 {
        assert!(is_unknown(&volume.read(Reading::Missing("down".into()))));
    }
    assert_eq!(volume.measure(filled("10Gi", 99)), Verdict::Pending);

    let scraped = |at| Reading::Measured(Clock::Scrape(at), filled("10Gi", 99));
    let mut volume = Volume::new(json!({}));
    assert!(is_unknown(&volume.read(scraped(at(volume.second - 300)))));
    volume.claim.meta.created = volume.now().into();
    assert!(is_unknown(&volume.read(scraped(at(volume.second - 1)))));
}

#[test]
fn a_clock_that_was_set_back_is_followed_again() {
    let mut volume = Volume::watched(json!({}));
    let mut verdicts = (0..10).map(|minute| volume.read(by_node(minute * 60, filled("10Gi", 99))));
    assert_eq!(verdicts.position(|it| it == grow("13Gi", Bytes)), Some(6));
}

#[test]
fn absurd_figures_are_unknown() {
    let verdict = |figures| Volume::watched(json!({})).measure_twice(figures);
    assert_eq!(
        verdict(filled("13Gi", 99)),
        Verdict::Unknown(Problem::NotPerClaim)
    );
    for used_bytes in [0, 1, u64::MAX] {
        let figures = Figures {
            used_bytes,
            ..filled("10Gi", 100)
        };
        assert!(is_unknown(&verdict(figures)), "{used_bytes}");
    }
}

#[test]
fn the_size_is_a_step_or_what_it_takes_up_to_double() {
    for (rule, figures, expected) in [
        (json!({"step": "1%"}), filled("10Gi", 81), "11Gi"),
        (json!({"step": "1%"}), filled("10Gi", 100), "13Gi"),
        (json!({"step": " 5Gi "}), filled("10Gi", 81), "15Gi"),
        (json!({"step": "30Gi"}), filled("10Gi", 81), "40Gi"),
        (json!({"usedPercent": 10}), filled("10Gi", 90), "20Gi"),
        (json!({"maxSize": "11.5Gi"}), filled("10Gi", 90), "11.5Gi"),
        // pvc-autoresizer#230: the file system is larger than the claim.
        (json!({}), filled("10.7Gi", 90), "14Gi"),
    ] {
        let verdict = Volume::watched(rule.clone()).measure_twice(figures);
        assert_eq!(verdict, grow(expected, Bytes), "{rule}");
    }
}

/// Kubernetes-Volume-Autoscaler#3.
#[test]
fn a_ceiling_below_the_size_shrinks_nothing() {
    for max_size in ["5Gi", "10Gi"] {
        let verdict =
            Volume::watched(json!({"maxSize": max_size})).measure_twice(filled("10Gi", 90));
        assert_eq!(verdict, Verdict::AtMaxSize(Bytes));
    }
}

/// pvc-autoresizer#296, #387 and #230.
#[test]
fn a_growth_must_show_before_the_next() {
    let mut volume = Volume::watched(json!({}));
    volume.measure(filled("10Gi", 99));
    volume.request_growth();
    assert_eq!(volume.measure(filled("10Gi", 99)), Verdict::Resizing);
    volume.finish_resize();
    volume.restart();
    let half_new = Figures {
        capacity_bytes: bytes_of(size("13Gi")),
        ..filled("10Gi", 99)
    };
    assert_eq!(volume.measure_twice(half_new), Verdict::AwaitingSample);
    let last = (0..10).map(|_| volume.measure(half_new)).last();
    assert_eq!(last, Some(Verdict::Ineffective(Bytes)));
    // The sample before this one is from before the growth.
    assert_eq!(volume.measure(filled("13Gi", 85)), Verdict::Enough);
    assert_eq!(volume.measure(filled("13Gi", 85)), grow("17Gi", Bytes));
}

#[test]
fn a_growth_too_small_to_show_does_not_hold_up_the_next() {
    let mut volume = Volume::watched(json!({"maxSize": "10250Mi"}));
    volume.measure(filled("10Gi", 99));
    volume.grow();
    volume.rule.max_size = size("100Gi");
    assert_eq!(volume.measure(filled("10Gi", 99)), grow("13Gi", Bytes));
}

#[test]
fn someone_elses_resize_must_show_too() {
    let mut volume = Volume::watched(json!({}));
    volume.measure(filled("10Gi", 85));
    volume.claim.requested = size("15Gi");
    volume.finish_resize();
    assert_eq!(
        volume.measure_twice(filled("10Gi", 99)),
        Verdict::AwaitingSample
    );
    assert_eq!(volume.measure(filled("15Gi", 66)), Verdict::Enough);
}

/// pvc-autoresizer#59.
#[test]
fn inodes_grow_a_claim_for_as_long_as_that_adds_some() {
    let crowded = |capacity, percent| Figures {
        inodes_used: 950,
        ..filled(capacity, percent)
    };
    let ignoring = Volume::watched(json!({"inodesPercent": 0})).measure_twice(crowded("10Gi", 5));
    assert_eq!(ignoring, Verdict::Enough);
    let mut volume = Volume::watched(json!({}));
    assert_eq!(
        volume.measure_twice(crowded("10Gi", 5)),
        grow("13Gi", Inodes)
    );
    volume.grow();
    let last = (0..11).map(|_| volume.measure(crowded("13Gi", 5))).last();
    assert_eq!(last, Some(Verdict::Ineffective(Inodes)));
    assert_eq!(
        volume.measure_twice(crowded("13Gi", 85)),
        grow("17Gi", Bytes)
    );
}

#[test]
fn the_forecast_needs_a_quarter_of_the_window_and_ignores_one_jump() {
    let mut volume = Volume::watched(json!({"fullWithin": "3h", "maxSize": "1Pi"}));
    let mut verdicts = (10..).map(|percent| volume.measure(filled("10Gi", percent)));
    let first = verdicts
        .by_ref()
        .take(30)
        .enumerate()
        .find(|(_, it)| *it != Verdict::Enough);
    assert_eq!(first, Some((16, grow("20Gi", Forecast))));
    let full_in = volume.case().full_in(&filled("10Gi", 40)).unwrap();
    assert!((full_in - 3600.0).abs() < 1.0, "{full_in}");

    let mut volume = Volume::watched(json!({"fullWithin": "3h"}));
    for minute in 0..60 {
        let percent = if (40..44).contains(&minute) { 70 } else { 10 };
        assert_eq!(volume.measure(filled("10Gi", percent)), Verdict::Enough);
    }
}

#[test]
fn a_ceiling_within_a_week_is_near() {
    let verdict = |max_size| {
        let mut volume = Volume::watched(json!({"maxSize": max_size}));
        (10..40)
            .map(|percent| volume.measure(filled("10Gi", percent)))
            .last()
    };
    // At 6Gi an hour, a week takes 1008Gi.
    assert_eq!(verdict("1000Gi"), Some(Verdict::NearMaxSize));
    assert_eq!(verdict("1020Gi"), Some(Verdict::Enough));
}

#[test]
fn a_ration_returns_after_a_day() {
    let mut volume = Volume::watched(json!({"maxPerDay": 1}));
    volume.measure(filled("10Gi", 99));
    volume.grow();
    let until = at(volume.second + 24 * 3600);
    assert_eq!(
        volume.measure(filled("13Gi", 99)),
        Verdict::Rationed { until }
    );
    volume.second += 24 * 3600;
    assert_eq!(
        volume.measure_twice(filled("13Gi", 99)),
        grow("17Gi", Bytes)
    );
}

#[test]
fn a_scrape_from_the_future_hides_no_later_one() {
    let mut volume = Volume::new(json!({}));
    let scrape = |second| Reading::Measured(Clock::Scrape(at(second)), filled("10Gi", 99));
    let verdict = volume.read(scrape(volume.second + 86_400));
    assert!(matches!(verdict, Verdict::Unknown(_)), "{verdict:?}");
    let verdict = volume.read(scrape(volume.second + 60));
    assert!(matches!(verdict, Verdict::Grow { .. }), "{verdict:?}");
}

#[test]
fn a_resize_condition_that_stays_is_reported() {
    let mut volume = Volume::watched(json!({}));
    let condition =
        json!({"type": "Resizing", "status": "True", "lastTransitionTime": volume.now()});
    volume.claim.conditions = [from_value(condition).unwrap()].into();
    let verdicts: Vec<_> = (0..10)
        .map(|_| volume.measure(filled("10Gi", 99)))
        .collect();
    assert_eq!(
        verdicts[8..],
        [Verdict::Resizing, Verdict::StuckCondition("Resizing")]
    );
}

#[test]
fn a_growth_that_has_long_shown_does_not_hold_up_the_next() {
    let mut volume = Volume::watched(json!({}));
    volume.measure_twice(filled("10Gi", 85));
    volume.grow();
    for _ in 0..12 {
        volume.measure(filled("13Gi", 10));
    }
    let verdict = volume.measure_twice(filled("10Gi", 90));
    assert!(matches!(verdict, Verdict::Grow { .. }), "{verdict:?}");
}

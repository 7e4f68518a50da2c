//! Seeded sequences of readings, from a file system whose true state is known.

use fastrand::Rng;

use super::*;
use crate::usage::sizing::GIB;

/// An ext4 file system, which has nine tenths of its volume to give.
fn measurement(size: u64, used: u64) -> Figures {
    let usable = size / 10 * 9;
    Figures {
        capacity_bytes: size / 100 * 95,
        used_bytes: used.min(usable),
        available_bytes: usable.saturating_sub(used),
        ..Figures::default()
    }
}

/// What a faulty source makes of the truth. `old` holds the measurements so far.
fn faulty(rng: &mut Rng, second: i64, truth: Figures, old: &[(i64, Figures)]) -> Reading {
    let (then, earlier) = *rng.choice(old).unwrap_or(&(second, truth));
    let fresh = |figures| by_node(second, figures);
    match rng.u8(..12) {
        0 => Reading::Missing("down".into()),
        1 => Reading::Invalid("garbage".into()),
        2 => by_node(then, earlier),
        // Only the capacity is new, as in pvc-autoresizer#387.
        3 => fresh(Figures {
            capacity_bytes: truth.capacity_bytes,
            ..old.last().map_or(truth, |it| it.1)
        }),
        4 => fresh(Figures {
            used_bytes: 1,
            available_bytes: 0,
            ..truth
        }),
        5 => fresh(Figures {
            used_bytes: u64::MAX,
            ..truth
        }),
        6 => fresh(filled("1Ti", 99)),
        _ => fresh(truth),
    }
}

#[test]
fn whatever_the_source_says_a_claim_grows_only_when_it_is_full_and_within_its_limits() {
    let mut growths = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (max_size, per_day) = (rng.u64(5..80) * GIB, rng.usize(1..6));
        let mut volume = Volume::new(json!({"maxSize": max_size, "maxPerDay": per_day}));
        let (mut used, mut old, mut times) = (rng.u64(..9 * GIB), Vec::new(), Vec::new());
        for _ in 0..300 {
            let size = bytes_of(volume.claim.capacity);
            used = (used + rng.u64(..GIB / 8)).min(size / 10 * 9);
            let truth = measurement(size, used);
            let reading = faulty(&mut rng, volume.second, truth, &old);
            if let Reading::Measured(..) = reading {
                old.push((volume.second, truth));
            }
            if let Verdict::Grow { to, .. } = volume.read(reading) {
                let to = bytes_of(to);
                assert!(truth.bytes_ratio() >= 0.8, "seed {seed}: {truth:?}");
                assert_eq!(volume.claim.requested, volume.claim.capacity, "seed {seed}");
                assert!(size < to && to <= max_size.min(2 * size), "seed {seed}");
                times.retain(|at| *at > volume.second - 24 * 3600);
                times.push(volume.second);
                assert!(times.len() <= per_day, "seed {seed}");
                volume.request_growth();
                growths += 1;
            }
            match rng.u8(..60) {
                0 => volume.restart(),
                1 => volume.second += 8 * 3600,
                2..20 => volume.finish_resize(),
                _ => {}
            }
        }
    }
    assert!(growths > 400, "only {growths} growths were tried");
}

#[test]
fn with_a_sound_source_a_steady_writer_never_runs_out_of_space() {
    for seed in 0..50 {
        let mut rng = Rng::with_seed(seed);
        let mut volume = Volume::watched(json!({"maxPerDay": 100}));
        let (mut used, mut resizing) = (0, 0);
        while used < 60 * GIB {
            used += rng.u64(..GIB / 5);
            let truth = measurement(bytes_of(volume.claim.capacity), used);
            assert!(truth.available_bytes > 0, "seed {seed}");
            match volume.measure(truth) {
                Verdict::Grow { .. } => volume.request_growth(),
                Verdict::Resizing if resizing % 3 == 2 => volume.finish_resize(),
                _ => {}
            }
            resizing += 1;
        }
    }
}

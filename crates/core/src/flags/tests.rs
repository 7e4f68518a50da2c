use super::*;
use crate::{Area, Mode};

const LIMIT: Flag<u32> = Flag::new("test.limit", "1", "");

fn known() -> [&'static dyn AnyFlag; 3] {
    [Area::Volumes.enabled(), Area::Volumes.dry_run(), &LIMIT]
}

fn data(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

#[test]
fn booleans_accept_common_spellings() {
    for (texts, mode) in [
        (["true", " Yes\n", "ON", "1"], Mode::Active),
        (["False", "no ", "\toff\r\n", "0"], Mode::Off),
    ] {
        for text in texts {
            let (flags, problems) =
                Flags::read("ns", &known(), &data(&[("volumes.enabled", text)]));
            assert_eq!(
                (Area::Volumes.mode(&flags), problems),
                (mode.clone(), vec![]),
                "{text:?}"
            );
        }
    }
}

#[test]
fn a_bad_value_keeps_the_last_good_one_until_the_key_is_removed() {
    let (good, _) = Flags::read("ns", &known(), &data(&[("test.limit", "5")]));
    let (bad, _) = good.update(&known(), &data(&[("test.limit", "five")]));
    let (worse, problems) = bad.update(&known(), &data(&[("test.limit", "-5")]));
    assert_eq!(worse.get(&LIMIT), Ok(5));
    assert_eq!(
        problems[0].to_string(),
        r#"test.limit: "-5" is not a whole number from 0 to 4294967295; keeping "5""#
    );
    assert_eq!(worse.update(&known(), &data(&[])).0.get(&LIMIT), Ok(1));
}

#[test]
fn with_no_good_value_only_that_key_waits() {
    let (first, _) = Flags::read("ns", &known(), &data(&[("test.limit", "x")]));
    let (flags, _) = first.update(&known(), &data(&[("test.limit", "y")]));
    assert!(flags.get(&LIMIT).unwrap_err().is(&Reason::FLAG_REFUSED));
    assert_eq!(Area::Volumes.mode(&flags), Mode::Active);
}

#[test]
fn a_mistyped_dry_run_is_not_taken_for_false() {
    let (flags, _) = Flags::read("ns", &known(), &data(&[("volumes.dry-run", "ture")]));
    assert!(matches!(Area::Volumes.mode(&flags), Mode::Waiting(_)));
}

#[test]
fn an_unknown_key_is_named() {
    let (_, problems) = Flags::read("ns", &known(), &data(&[("volumes.dryrun", "true")]));
    assert_eq!(
        problems,
        [FlagProblem::Unknown {
            key: "volumes.dryrun".into()
        }]
    );
}

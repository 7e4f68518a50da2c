//! What happened when. A time counts from the first write.

use std::ops::Range;
use std::time::Duration;

/// A pause between two acknowledged rows that is longer than this is an interruption.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Interruption,
    Fault,
    Need,
    Work,
}

#[derive(Clone)]
pub struct Span {
    pub kind: Kind,
    pub what: String,
    pub time: Range<Duration>,
}

impl Span {
    pub fn length(&self) -> Duration {
        self.time.end.saturating_sub(self.time.start)
    }
}

/// The interruptions between acknowledgements, and one that is not over at `end`.
pub fn interruptions(acknowledged: &[Duration], end: Duration) -> Vec<Span> {
    let next = acknowledged.iter().skip(1).chain([&end]);
    let pauses = acknowledged.iter().zip(next).map(|(from, to)| Span {
        kind: Kind::Interruption,
        what: "Writes are interrupted".to_owned(),
        time: *from..*to,
    });
    pauses.filter(|pause| pause.length() > PAUSE).collect()
}

/// A line for each span, and one that sums the interruptions up.
pub fn text(spans: &[Span]) -> String {
    let mut lines = vec!["START   LENGTH".to_owned()];
    lines.extend(spans.iter().map(|span| {
        let (start, length) = (span.time.start.as_secs(), span.length().as_secs_f64());
        let mark = if span.kind == Kind::Interruption {
            '!'
        } else {
            ' '
        };
        let (minute, second) = (start / 60, start % 60);
        format!("{minute:2}:{second:02} {length:6.1} s {mark} {}", span.what)
    }));
    let pauses = spans.iter().filter(|it| it.kind == Kind::Interruption);
    let pauses: Vec<_> = pauses.map(Span::length).collect();
    lines.push(format!(
        "{} interruptions of over {} s, {:.1} s in all; the longest took {:.1} s",
        pauses.len(),
        PAUSE.as_secs(),
        pauses.iter().sum::<Duration>().as_secs_f64(),
        pauses.into_iter().max().unwrap_or_default().as_secs_f64()
    ));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_long_pause_is_listed_with_its_length() {
        let acknowledged = [0, 100, 61_000, 63_500, 64_400].map(Duration::from_millis);
        let spans = interruptions(&acknowledged, Duration::from_secs(70));
        let lines = [
            "START   LENGTH",
            " 0:00   60.9 s ! Writes are interrupted",
            " 1:01    2.5 s ! Writes are interrupted",
            " 1:04    5.6 s ! Writes are interrupted",
            "3 interruptions of over 1 s, 69.0 s in all; the longest took 60.9 s",
        ];
        assert_eq!(text(&spans), lines.join("\n"));
    }
}

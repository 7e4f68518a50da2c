//! The timeline as SVG: one row for the writes, and one for each other span.

use std::time::Duration;

use super::timeline::{Kind, Span};

const WIDTH: u32 = 960;
const MARGIN: u32 = 16;
/// Where the time axis begins and ends. The labels are left of it, and the last length right.
const LEFT: u32 = 340;
const RIGHT: u32 = WIDTH - 56;
const ROW: u32 = 20;
/// The top of the writes' row.
const TOP: u32 = 76;
/// A shorter interruption has no room for its length, which is then only in its tooltip.
const LABELLED: Duration = Duration::from_secs(8);
/// More labels on the time axis would overlap.
const AXIS_LABELS: u64 = 12;

pub fn svg(title: &str, spans: &[Span]) -> String {
    let end = spans.iter().map(|it| it.time.end).max().unwrap_or_default();
    let end = end.max(Duration::from_mins(1));
    let x = |time: Duration| f64::from(LEFT) + f64::from(RIGHT - LEFT) * time.div_duration_f64(end);
    let bar = |span: &Span, y: u32| {
        let (left, right) = (x(span.time.start), x(span.time.end));
        format!(
            r#"<rect x="{left:.1}" y="{y}" width="{:.1}" height="14" fill="{}"><title>{:.1} s</title></rect>"#,
            (right - left).max(1.0),
            colour(span.kind),
            span.length().as_secs_f64()
        )
    };
    let length = |span: &Span| format!("{:.0} s", span.length().as_secs_f64());
    let (pauses, others): (Vec<_>, Vec<_>) =
        spans.iter().partition(|it| it.kind == Kind::Interruption);

    let mut rows = vec![
        text(
            MARGIN.into(),
            TOP + 11,
            "start",
            "Writes, with interruptions in red",
        ),
        format!(
            r##"<rect x="{LEFT}" y="{TOP}" width="{}" height="14" fill="#aceebb"/>"##,
            RIGHT - LEFT
        ),
    ];
    rows.extend(pauses.iter().map(|pause| bar(pause, TOP)));
    // Above and below in turn, so that neighbours do not overlap.
    let labelled = pauses.iter().filter(|pause| pause.length() >= LABELLED);
    for (pause, y) in labelled.zip([TOP - 4, TOP + 26].into_iter().cycle()) {
        let middle = x(pause.time.start + pause.length() / 2);
        rows.push(text(middle, y, "middle", &length(pause)));
    }
    let mut y = TOP + 2 * ROW;
    for span in others {
        rows.push(text(MARGIN.into(), y + 11, "start", &span.what));
        rows.push(bar(span, y));
        rows.push(text(x(span.time.end) + 4.0, y + 11, "start", &length(span)));
        y += ROW;
    }

    let height = y + MARGIN;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">"#
        ),
        format!(r#"<rect width="{WIDTH}" height="{height}" fill="white"/>"#),
        format!(
            r#"<text x="{MARGIN}" y="26" font-size="14" font-weight="bold">{}</text>"#,
            escape(title)
        ),
    ];
    let minutes = end.as_secs() / 60;
    for minute in 0..=minutes {
        let x = x(Duration::from_mins(minute));
        parts.push(format!(r##"<path d="M{x:.1} 56V{y}" stroke="#e1e4e8"/>"##));
        if minute % minutes.div_ceil(AXIS_LABELS) == 0 {
            parts.push(text(x, 52, "middle", &format!("{minute}:00")));
        }
    }
    parts.extend(rows);
    parts.push("</svg>\n".to_owned());
    parts.join("\n")
}

fn colour(kind: Kind) -> &'static str {
    match kind {
        Kind::Interruption => "#cf222e",
        Kind::Fault => "#bc4c00",
        Kind::Need => "#8250df",
        Kind::Work => "#0969da",
    }
}

fn text(x: f64, y: u32, anchor: &str, content: &str) -> String {
    let content = escape(content);
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{content}</text>"#)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_as_long_as_its_share_of_the_day() {
        let span = |kind, from, to| Span {
            kind,
            what: "a < b".to_owned(),
            time: Duration::from_secs(from)..Duration::from_secs(to),
        };
        let picture = svg(
            "",
            &[span(Kind::Work, 0, 400), span(Kind::Interruption, 100, 200)],
        );
        for part in [
            r#"x="340.0" y="116" width="564.0""#,
            r#"x="481.0" y="76" width="141.0""#,
            ">100 s<",
            ">a &lt; b<",
        ] {
            assert!(picture.contains(part), "{part} is not in {picture}");
        }
    }
}

//! Text output. No character from the cluster that would steer a terminal gets through.

use std::io::Write as _;

use holdkeeper_runtime::OutputArgs;

pub fn print_line(line: &str) -> anyhow::Result<()> {
    let line = OutputArgs::plain_line(line);
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

/// The lines of a table whose columns are aligned as kubectl's are.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = std::iter::once(header.map(String::from))
        .chain(rows)
        .collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths);
        let cells: Vec<_> = cells
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        cells.join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

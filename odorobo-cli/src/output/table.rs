//! Lays out rows as a table.

use odorobo_model::diagnostic::Result;
use odorobo_model::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::print::lines;

/// The spaces between two columns.
const GAP: usize = 2;

/// Prints rows with their columns aligned.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    lines(table_lines(rows))
}

pub fn table_lines<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths = widths_of(rows);
    rows.iter().map(|row| aligned(row, &widths)).collect()
}

/// A table's cell for a value that may be absent.
pub fn cell(value: Option<impl ToString>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".to_owned(),
    }
}

/// The rows, shortened so that their table is at most `limit` wide. Only the `flexible` columns give
/// way, the widest first.
pub fn narrowed<const N: usize>(
    rows: Vec<[String; N]>,
    flexible: &[usize],
    limit: usize,
) -> Vec<[String; N]> {
    let mut widths = widths_of(&rows);
    let total = widths.iter().sum::<usize>() + GAP * (N - 1);
    for _ in limit..total {
        if let Some(&widest) = flexible.iter().max_by_key(|&&column| widths[column]) {
            widths[widest] = widths[widest].saturating_sub(1);
        }
    }
    let narrow =
        |row: [String; N]| std::array::from_fn(|column| shortened(&row[column], widths[column]));
    rows.into_iter().map(narrow).collect()
}

/// The middle is left out, since names often differ only at their ends.
fn shortened(cell: &str, width: usize) -> String {
    let cell = printable(cell);
    if width_of(&cell) <= width {
        return cell.into_owned();
    }
    let start = characters_within(cell.chars(), width / 2);
    let end = characters_within(cell.chars().rev(), width.saturating_sub(1 + width / 2));
    let end = end.into_iter().rev();
    start.into_iter().chain(['…']).chain(end).collect()
}

fn characters_within(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).collect()
}

/// How many columns of a terminal it takes.
fn width_of(cell: &str) -> usize {
    printable(cell).width()
}

fn widths_of<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = width_of(cell).max(*width);
        }
    }
    widths
}

fn aligned(row: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in row.iter().zip(widths) {
        line.push_str(&printable(cell));
        // `format!` is not used for this, since it panics on a width that a guest's text can reach.
        line.push_str(&" ".repeat(width + GAP - width_of(cell)));
    }
    line.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_flexible_column_gives_way_in_its_middle() {
        let rows = [
            ["a-long-name-01", "fixed-width", "short"],
            ["語語語語語語語", "b", "c"],
        ];
        let rows = Vec::from(rows.map(|row| row.map(String::from)));
        assert_eq!(narrowed(rows.clone(), &[0, 2], 34), rows);
        assert_eq!(
            table_lines(&narrowed(rows, &[0, 2], 29)),
            ["a-lo…e-01  fixed-width  short", "語語…語語  b            c"]
        );
    }
}

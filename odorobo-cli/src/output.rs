//! What commands print: lines, tables, JSON and progress. Text from elsewhere is made safe for a terminal here.

use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::text::printable;

/// Writes to standard output. A reader that has left is no failure.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to standard output"),
    }
}

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let text: String = lines
        .into_iter()
        .map(|line| printable(line.as_ref()).into_owned() + "\n")
        .collect();
    bytes(text.as_bytes())
}

pub fn line(line: impl AsRef<str>) -> Result<()> {
    lines([line])
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    bytes((serde_json::to_string_pretty(value).cannot("write JSON")? + "\n").as_bytes())
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    let width = |column: usize| {
        rows.iter()
            .map(|row| printable(&row[column]).chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        // Not `format!`, which panics on a width that a guest's text can reach.
        let pad = |cell: &str, width: usize| {
            cell.to_owned() + &" ".repeat(width + 2 - cell.chars().count())
        };
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad(&printable(cell), width));
        cells.collect::<String>().trim_end().to_owned()
    };
    lines(rows.iter().map(line))
}

/// A table's cell for a value that may be absent.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// One line on a terminal's standard error, which is gone when this is dropped.
pub struct Progress {
    started: Instant,
    shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            shown: false,
        }
    }

    pub fn show(&mut self, text: &str) {
        if io::stderr().is_terminal() {
            let text: String = printable(text).chars().take(68).collect();
            let _ = write!(
                io::stderr(),
                "\r\x1b[K{text} ({} s)",
                self.started.elapsed().as_secs()
            );
            self.shown = true;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

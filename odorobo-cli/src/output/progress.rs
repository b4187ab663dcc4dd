//! One line on a terminal that says what a command is waiting for.

use std::io::{self, IsTerminal};
use std::time::Instant;

use odorobo_model::text::printable;

use super::print::to_stderr;
use crate::machine::Progress;

/// Moves to the start of the line, and clears it.
const CLEAR_LINE: &str = "\r\x1b[K";

/// With the time after it, this many characters still fit on a line of 80.
const MAX_TEXT: usize = 68;

/// Runs an operation, and shows its progress on standard error if that is a terminal. The line is
/// gone when the operation ends.
pub fn with_progress<T>(operation: impl FnOnce(Progress<'_>) -> T) -> T {
    let started = Instant::now();
    let mut is_shown = false;
    let outcome = operation(&mut |text| {
        if io::stderr().is_terminal() {
            let text: String = printable(text).chars().take(MAX_TEXT).collect();
            to_stderr(format!(
                "{CLEAR_LINE}{text} ({} s)",
                started.elapsed().as_secs()
            ));
            is_shown = true;
        }
    });
    if is_shown {
        to_stderr(CLEAR_LINE);
    }
    outcome
}

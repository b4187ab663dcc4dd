//! Helpers for commands that keep printing until they are interrupted.

use std::io;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;
use odorobo_model::text::printable;
use rustix::event::{PollFd, PollFlags};
use rustix::termios::tcgetwinsize;

use super::print::bytes;
use crate::wakeups::Wakeups;

const TO_TOP: &str = "\x1b[H";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_REST_OF_SCREEN: &str = "\x1b[J";

/// How many columns the terminal has, if standard output is one that says so.
pub fn terminal_width() -> Option<usize> {
    let width = tcgetwinsize(io::stdout()).ok()?.ws_col;
    (width > 0).then_some(width.into())
}

/// Replaces what the terminal shows with as many of these lines as it has room for.
pub fn redraw(mut lines: Vec<String>) -> Result<()> {
    let height = tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_row));
    // The cursor takes the last line.
    if height > 2 && lines.len() >= height {
        let hidden = lines.split_off(height - 2).len();
        lines.push(format!("and {hidden} more"));
    }
    let mut text = TO_TOP.to_owned();
    for line in lines {
        text.push_str(&format!("{}{CLEAR_REST_OF_LINE}\n", printable(&line)));
    }
    text.push_str(CLEAR_REST_OF_SCREEN);
    bytes(text.as_bytes())
}

/// Sleeps for `pause`, and returns true. Returns false early if the reader closes standard output.
pub fn sleep_unless_closed(pause: Duration) -> bool {
    let stdout = io::stdout();
    let mut wakeups = Wakeups::default();
    wakeups.on(PollFd::new(&stdout, PollFlags::empty()));
    wakeups.at(Some(Deadline::after(pause)));
    !wakeups.sleep().has(&stdout)
}

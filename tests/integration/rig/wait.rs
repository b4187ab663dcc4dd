//! Waits for conditions, within the test's time limit.

use std::time::{Duration, Instant};

use super::watchdog::{Watchdog, note_progress};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How long this test may wait for one thing, such as a reply on a socket.
pub fn wait_limit() -> Duration {
    Watchdog::current().limits.wait
}

/// Waits until `holds` returns true, and fails the test if that takes too long. `what` describes
/// the condition.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    if let Err(message) = try_eventually(what, holds) {
        panic!("{message}");
    }
}

/// Like `eventually`, but returns the message, so that the caller can add what it has seen.
pub fn try_eventually(what: &str, mut holds: impl FnMut() -> bool) -> Result<(), String> {
    let watchdog = Watchdog::current();
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    note_progress(&format!("starting to wait until {what}"));
    while !holds() {
        if watchdog.has_hung() || start.elapsed() > watchdog.limits.wait {
            watchdog.declare_hung();
            let seconds = start.elapsed().as_secs();
            return Err(format!("gave up after {seconds} s of waiting until {what}"));
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    note_progress(&format!("having waited until {what}"));
    Ok(())
}

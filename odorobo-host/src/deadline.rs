//! Points in time by which something must have happened, and waiting for them.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use odorobo_model::diagnostic::Result;

/// A longer wait is cut to this, so that adding it to the clock cannot overflow.
const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);

/// A point in time by which something must have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    /// The deadline that is `duration` from now.
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration.min(TEN_YEARS))
    }

    /// The deadline that is this many seconds from now.
    pub fn in_seconds(seconds: u64) -> Self {
        Self::after(Duration::from_secs(seconds))
    }

    /// This deadline, or the one `seconds` from now if that is earlier.
    pub fn at_most_seconds(self, seconds: u64) -> Self {
        self.min(Self::in_seconds(seconds))
    }

    /// The time that is left. Fails with `TimedOut` once there is none.
    pub fn remaining(self) -> io::Result<Duration> {
        let left = self.0.saturating_duration_since(Instant::now());
        if left.is_zero() {
            Err(timed_out())
        } else {
            Ok(left)
        }
    }

    /// Whether no time is left.
    pub fn has_passed(self) -> bool {
        self.remaining().is_err()
    }

    /// Sleeps between two tries, but not past the deadline. Returns false if it had already passed.
    pub fn pause_ms(self, milliseconds: u64) -> bool {
        let Ok(left) = self.remaining() else {
            return false;
        };
        std::thread::sleep(left.min(Duration::from_millis(milliseconds)));
        true
    }
}

pub(crate) fn timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "no answer in time")
}

/// Polls `is_free` for up to half a second, and returns whether it has become true.
///
/// A VMM that was killed lets go of its lease, its locks and its sockets one after another. So one
/// of them may still be held for a moment after the lease is free.
pub(crate) fn soon(mut is_free: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Deadline::after(Duration::from_millis(500));
    while !is_free()? {
        if !deadline.pause_ms(10) {
            return Ok(false);
        }
    }
    Ok(true)
}

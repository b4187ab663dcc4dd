//! Waits for something in a guest, for as long as its VMM lives.

use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};

use super::handle::Machine;

/// A callback that an operation calls repeatedly while it waits, with a description of what it is
/// waiting for.
pub type Progress<'a> = &'a mut dyn FnMut(&str);

impl Machine {
    /// Repeats `attempt` until it succeeds, the deadline passes or the VMM ends. Each error is
    /// shown as progress.
    pub fn wait_until<T>(
        &self,
        what: &str,
        deadline: Deadline,
        progress: Progress<'_>,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut earlier_error = None;
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let error = match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            // The deadline may have cut this attempt short, so the error before it is more
            // informative.
            if deadline.has_passed()
                && let Some(earlier_error) = earlier_error
            {
                return Err(timed_out(what, earlier_error));
            }
            progress(&format!("waiting for {what}: {}", error.cause()));

            failures += 1;
            let had_time_left = deadline.pause_ms(pause_after(failures, started.elapsed()));
            if !self.is_running()? {
                let message = format!("the VMM of {} ended while waiting for {what}", self.name());
                return Err(Error::vmm(message));
            }
            if !had_time_left {
                return Err(timed_out(what, error));
            }
            earlier_error = Some(error);
        }
    }
}

/// The pause in milliseconds. It grows with each failure. A guest that is slow to answer is busy
/// booting, so it is asked less often still.
fn pause_after(failures: u64, attempt_took: Duration) -> u64 {
    let growing = (50 * failures).min(500);
    let took = u64::try_from(attempt_took.as_millis()).unwrap_or(u64::MAX);
    growing.max(took.min(500) * 4)
}

fn timed_out(what: &str, last_error: Error) -> Error {
    let message = format!("timed out waiting for {what}: {}", last_error.cause());
    Error::timeout(message)
        .fix(
            last_error
                .first_fix()
                .unwrap_or("allow more with --timeout"),
        )
        .caused_by(last_error)
}

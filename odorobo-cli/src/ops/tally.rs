//! Counts the bytes of a long copy for its progress bar, and ends the copy after Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odorobo_model::diagnostic::{Error, Result};

use super::interrupts;

/// Shows progress. It is given the bytes done so far, and the total as far as that is known.
pub type Meter<'a> = &'a mut dyn FnMut(u64, u64);

pub struct Tally<'a> {
    meter: Meter<'a>,
    done: u64,
    total: u64,
    had_signal: Arc<AtomicBool>,
}

impl<'a> Tally<'a> {
    /// From here on, a first signal no longer ends this process.
    pub fn new(meter: Meter<'a>) -> Result<Self> {
        Ok(Self {
            meter,
            done: 0,
            total: 0,
            had_signal: interrupts::catch_first()?,
        })
    }

    /// Adds to the work that lies ahead.
    pub fn expect(&mut self, bytes: u64) {
        self.total = self.total.saturating_add(bytes);
    }

    pub fn advance(&mut self, bytes: u64) -> Result<()> {
        self.done = self.done.saturating_add(bytes);
        (self.meter)(self.done, self.total.max(self.done));
        self.check_signal()
    }

    pub fn check_signal(&self) -> Result<()> {
        if self.had_signal.load(Ordering::Relaxed) {
            return Err(Error::host("interrupted by a signal"));
        }
        Ok(())
    }
}

//! Gathers the errors of several checks, so that the user sees them all at once.

use odorobo_model::diagnostic::{Error, Result};

/// Collects errors into a single one, which has the kind and the source of the first.
#[derive(Default)]
pub(super) struct Faults(Option<Error>);

impl Faults {
    pub fn add(&mut self, error: Error) {
        self.0 = Some(match self.0.take() {
            Some(earlier) => earlier.followed_by(error.into_diagnostics()),
            None => error,
        });
    }

    /// Adds the error of a check that has failed, or returns the value of one that has not.
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    pub fn into_result(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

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
        match outcome {
            Ok(value) => Some(value),
            Err(error) => {
                self.add(error);
                None
            }
        }
    }

    pub fn into_result(self) -> Result<()> {
        match self.0 {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

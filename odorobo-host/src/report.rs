//! Prints diagnostics.

use std::io::Write;

/// What can be printed to standard error.
pub trait Report: std::fmt::Display {
    /// Prints it. Nothing can be done when that fails.
    fn report(&self) {
        let _ = std::io::stderr().write_all(format!("{self}\n").as_bytes());
    }
}

impl Report for odorobo_model::diagnostic::Diagnostic {}
impl Report for odorobo_model::diagnostic::Error {}

//! Prints diagnostics, and skips any that have been printed before.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use odorobo_model::diagnostic::Diagnostic;

use super::print::to_stderr;

/// The diagnostics that have been printed. Threads may share it.
#[derive(Default)]
pub struct Unrepeated(Mutex<HashSet<String>>);

impl Unrepeated {
    pub fn print(&self, diagnostics: &[Diagnostic]) {
        let mut printed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for diagnostic in diagnostics {
            let text = format!("{diagnostic}\n");
            if printed.insert(text.clone()) {
                to_stderr(text);
            }
        }
    }
}

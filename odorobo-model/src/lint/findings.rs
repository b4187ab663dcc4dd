//! Collects the errors and warnings about one payload.

use crate::diagnostic::{Diagnostic, Position};
use crate::seed::Part;

/// The position for a finding about a payload as a whole.
pub const PAYLOAD_START: Position = Position { line: 1, column: 1 };

/// Once a manifest has this many findings, further warnings are dropped. Errors never are.
const MAX_FINDINGS: usize = 50;

/// Adds findings about one payload to those of its manifest. Positions are within the payload.
pub struct PartFindings<'a> {
    part: &'a Part<'a>,
    all: &'a mut Vec<Diagnostic>,
}

impl<'a> PartFindings<'a> {
    pub fn new(part: &'a Part<'a>, all: &'a mut Vec<Diagnostic>) -> Self {
        Self { part, all }
    }

    /// Whether further warnings are dropped.
    pub fn is_full(&self) -> bool {
        self.all.len() >= MAX_FINDINGS
    }

    pub fn warning(&mut self, at: Position, cause: &str, fix: &str) {
        if !self.is_full() {
            let warning = Diagnostic::warning(cause).fix(fix);
            self.all.push(warning.at(self.part.place(at)));
        }
    }

    pub fn error(&mut self, at: Position, cause: &str, fix: &str) {
        self.add_error(at, Diagnostic::error(cause).fix(fix));
    }

    /// Adds an error. Its fix also says how to turn the checks off, in case they are wrong.
    pub fn add_error(&mut self, at: Position, mut error: Diagnostic) {
        if let Some(fix) = &mut error.fix {
            let field = self.part.file.field();
            fix.push_str(&format!(" (`unchecked: [{field}]` passes it as it is)"));
        }
        self.all.push(error.at(self.part.place(at)));
    }
}

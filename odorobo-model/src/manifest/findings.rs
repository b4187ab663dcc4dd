//! Collects what the manifest's rules find.

use super::origin::Origin;
use crate::diagnostic::Diagnostic;

/// Collects errors and warnings. Each names its field by the path below `desired`.
pub(super) struct Findings<'a> {
    pub origin: &'a Origin,
    pub diagnostics: Vec<Diagnostic>,
}

impl Findings<'_> {
    pub fn error(&mut self, field: &str, cause: &str, fix: &str) {
        self.add(field, Diagnostic::error(cause).fix(fix));
    }

    pub fn warning(&mut self, field: &str, cause: &str, fix: &str) {
        self.add(field, Diagnostic::warning(cause).fix(fix));
    }

    fn add(&mut self, field: &str, diagnostic: Diagnostic) {
        let place = self.origin.place(&format!("desired.{field}"));
        self.diagnostics.push(diagnostic.at(place));
    }
}

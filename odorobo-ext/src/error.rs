//! Errors and warnings as the user reads them: a place, a cause and a fix.
//!
//! Control characters are escaped when a diagnostic is displayed, so a message may hold any text.

use std::fmt::{self, Display};
use std::path::Path;

use serde::Serialize;

use crate::text::printable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// Where in the user's files a fault lies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: String,
    #[serde(flatten)]
    pub position: Option<Position>,
    /// A path such as `desired.storage[0].uri`; empty for the whole file.
    pub field: String,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.position
            .iter()
            .try_for_each(|Position { line, column }| write!(f, ":{line}:{column}"))?;
        if self.field.is_empty() {
            Ok(())
        } else {
            write!(f, ": {}", printable(&self.field))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Option<Box<Place>>,
    pub message: String,
    pub fix: Option<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            place: None,
            message: message.into(),
            fix: None,
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(message)
        }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    pub fn at(self, place: Place) -> Self {
        Self {
            place: Some(place.into()),
            ..self
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Prints to standard error. Nothing can be done when that fails.
    pub fn report(&self) {
        use std::io::Write;
        let _ = std::io::stderr().write_all(format!("{self}\n").as_bytes());
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_error() {
            "error: "
        } else {
            "warning: "
        })?;
        self.place
            .iter()
            .try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&printable(&self.message))?;
        self.fix
            .iter()
            .try_for_each(|fix| write!(f, "\n  fix: {}", printable(fix)))
    }
}

/// A failure: at least one error, with any warnings found beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
    usage: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic::error(message).into()
    }

    /// A fault in how the program was called, rather than in its input or on the host.
    pub fn usage(message: impl Into<String>) -> Self {
        Self {
            usage: true,
            ..Self::new(message)
        }
    }

    /// Fails when any of `diagnostics` is an error, and otherwise returns the warnings.
    pub fn check(diagnostics: Vec<Diagnostic>) -> Result<Vec<Diagnostic>> {
        if diagnostics.iter().any(Diagnostic::is_error) {
            Err(Self::from_all(diagnostics))
        } else {
            Ok(diagnostics)
        }
    }

    pub fn from_all(diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            diagnostics,
            usage: false,
        }
    }

    /// Gives a fix to the diagnostics that have none.
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        let fix = fix.into();
        for diagnostic in &mut self.diagnostics {
            diagnostic.fix.get_or_insert_with(|| fix.clone());
        }
        self
    }

    /// Gives a place to the diagnostics that have none. What has a place in a file is no usage error.
    pub fn at(mut self, place: Place) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.place.get_or_insert_with(|| place.clone().into());
        }
        Self {
            usage: false,
            ..self
        }
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.diagnostics
    }

    /// The first cause alone, for a table or a JSON field.
    pub fn cause(&self) -> &str {
        self.diagnostics
            .iter()
            .find(|d| d.is_error())
            .map_or("", |d| &d.message)
    }

    pub fn exit_code(&self) -> u8 {
        if self.usage { 2 } else { 1 }
    }

    pub fn report(&self) {
        self.diagnostics.iter().for_each(Diagnostic::report);
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::from_all(vec![diagnostic])
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}

/// Says what was being done when a lower layer failed.
pub trait Context<T> {
    /// "cannot `action`: cause"
    fn cannot(self, action: impl Display) -> Result<T>;

    /// "cannot `verb` `path`: cause"
    fn cannot_at(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.cannot(format_args!("{verb} {}", path.display()))
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(format!("cannot {action}: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_place_cause_and_fix_without_control_characters() {
        let place = Place {
            file: "a\n.yaml".into(),
            position: Some(Position { line: 3, column: 7 }),
            field: "id".into(),
        };
        let error = Error::new("bad \x1b[2J").fix("mend it").at(place);
        assert_eq!(
            error.to_string(),
            "error: a\\n.yaml:3:7: id: bad \\u{1b}[2J\n  fix: mend it"
        );
    }
}

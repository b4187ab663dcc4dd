//! Errors and warnings as the user reads them: a place, a cause and a fix.
//!
//! Control characters are escaped when a diagnostic is displayed, so a message may hold any text.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::printable;

/// The result of anything that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1.
    pub column: usize,
}

/// Where in the user's files a fault lies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The file, as the user named it.
    pub file: String,
    /// The line and column, where they are known.
    #[serde(flatten)]
    pub position: Option<Position>,
    /// A path such as `desired.storage[0].uri`. It is empty for the whole file.
    pub field: String,
}

impl Place {
    /// A whole file.
    pub fn of_file(path: &Path) -> Self {
        Self {
            file: path.display().to_string(),
            position: None,
            field: String::new(),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if let Some(Position { line, column }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        if !self.field.is_empty() {
            write!(f, ": {}", printable(&self.field))?;
        }
        Ok(())
    }
}

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something was done that the user should know of.
    Note,
    /// The work goes on.
    Warning,
    /// The work is refused.
    Error,
}

/// One message for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// Where the fault lies, if it lies in a file.
    #[serde(flatten)]
    pub place: Option<Box<Place>>,
    /// What is wrong.
    pub message: String,
    /// What the user can do about it.
    pub fix: Option<String>,
}

impl Diagnostic {
    /// An error with no place and no fix yet.
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            place: None,
            message: message.into(),
            fix: None,
        }
    }

    /// A warning with no place and no fix yet.
    pub fn warning(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(message)
        }
    }

    /// A note with no place yet.
    pub fn note(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::error(message)
        }
    }

    /// The same message as a warning, where a fault is let pass.
    pub fn into_warning(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }

    /// The same message as an error, where a warning is not let pass.
    pub fn into_error(self) -> Self {
        Self {
            severity: Severity::Error,
            ..self
        }
    }

    /// Says what the user can do.
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    /// Says where the fault lies.
    pub fn at(self, place: Place) -> Self {
        Self {
            place: Some(place.into()),
            ..self
        }
    }

    /// The place and the message, without the severity and the fix.
    pub fn placed_message(&self) -> String {
        match &self.place {
            Some(place) => format!("{place}: {}", self.message),
            None => self.message.clone(),
        }
    }

    /// Whether this is an error, and not a warning.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.severity {
            Severity::Note => "note: ",
            Severity::Warning => "warning: ",
            Severity::Error => "error: ",
        })?;
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&printable(&self.message))?;
        if let Some(fix) = &self.fix {
            write!(f, "\n  fix: {}", printable(fix))?;
        }
        Ok(())
    }
}

/// What sort of failure an [`Error`] is, for a caller to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The program was called with wrong arguments.
    Usage,
    /// A manifest, a payload, a disk image or another input is wrong.
    Invalid,
    /// A VM that was named is not known, or is not running.
    NotFound,
    /// Another VM or process has what is needed.
    Conflict,
    /// The host lacks something, or a system call failed.
    Host,
    /// What we stored is damaged, or has a newer format.
    Stored,
    /// The VMM failed, or refused a request.
    Vmm,
    /// The guest failed, or cannot be reached.
    Guest,
    /// Something did not happen in time.
    Timeout,
}

/// A failure: at least one error, with any warnings that were found beside it.
///
/// It is boxed, because almost every function returns one. A small `Result` makes for less code.
#[derive(Clone, Debug)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind, made of these diagnostics.
    pub fn from_all(kind: ErrorKind, diagnostics: Vec<Diagnostic>) -> Self {
        Self(Box::new(Failure {
            kind,
            diagnostics,
            source: None,
        }))
    }

    fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_all(kind, vec![Diagnostic::error(message)])
    }

    /// An error of the kind [`ErrorKind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Usage, message)
    }

    /// An error of the kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Invalid, message)
    }

    /// An error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::NotFound, message)
    }

    /// An error of the kind [`ErrorKind::Conflict`].
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Conflict, message)
    }

    /// An error of the kind [`ErrorKind::Host`].
    pub fn host(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Host, message)
    }

    /// An error of the kind [`ErrorKind::Stored`].
    pub fn stored(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Stored, message)
    }

    /// An error of the kind [`ErrorKind::Vmm`].
    pub fn vmm(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Vmm, message)
    }

    /// An error of the kind [`ErrorKind::Guest`].
    pub fn guest(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Guest, message)
    }

    /// An error of the kind [`ErrorKind::Timeout`].
    pub fn timeout(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Timeout, message)
    }

    /// Fails as [`ErrorKind::Invalid`] if any finding is an error. Otherwise returns the warnings.
    pub fn check(findings: Vec<Diagnostic>) -> Result<Vec<Diagnostic>> {
        if findings.iter().any(Diagnostic::is_error) {
            return Err(Self::from_all(ErrorKind::Invalid, findings));
        }
        Ok(findings)
    }

    /// Gives a fix to the diagnostics that have none.
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        let fix = fix.into();
        for diagnostic in &mut self.0.diagnostics {
            diagnostic.fix.get_or_insert_with(|| fix.clone());
        }
        self
    }

    /// Replaces the fix of each diagnostic. Use this when a lower layer's fix names a flag that the
    /// calling command does not have.
    pub fn replace_fix(mut self, fix: String) -> Self {
        for diagnostic in &mut self.0.diagnostics {
            diagnostic.fix = Some(fix.clone());
        }
        self
    }

    /// Gives a place to the diagnostics that have none.
    ///
    /// A fault that lies in a file is not one of usage, so such an error becomes `Invalid`.
    pub fn at(mut self, place: Place) -> Self {
        for diagnostic in &mut self.0.diagnostics {
            diagnostic.place.get_or_insert_with(|| place.clone().into());
        }
        if self.0.kind == ErrorKind::Usage {
            self.0.kind = ErrorKind::Invalid;
        }
        self
    }

    /// Changes the kind, where the caller knows more than the layer that failed.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Keeps the lower layer's error as the source.
    pub fn caused_by(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Adds diagnostics that say more about the same failure.
    pub fn followed_by(mut self, more: impl IntoIterator<Item = Diagnostic>) -> Self {
        self.0.diagnostics.extend(more);
        self
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The errors, and the warnings beside them, in order.
    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.0.diagnostics
    }

    /// The diagnostics as warnings, for a failure that is tolerated.
    pub fn into_warnings(self) -> impl Iterator<Item = Diagnostic> {
        self.0.diagnostics.into_iter().map(Diagnostic::into_warning)
    }

    /// The message of the first error alone, for a table or a JSON field.
    pub fn cause(&self) -> &str {
        let first = self
            .0
            .diagnostics
            .iter()
            .find(|diagnostic| diagnostic.is_error());
        first.map_or("", |diagnostic| &diagnostic.message)
    }

    /// The first fix that its diagnostics have.
    pub fn first_fix(&self) -> Option<&str> {
        let mut diagnostics = self.0.diagnostics.iter();
        diagnostics.find_map(|diagnostic| diagnostic.fix.as_deref())
    }

    /// The exit code of a program that ends with this error: 2 for wrong usage, and otherwise 1.
    pub fn exit_code(&self) -> u8 {
        if self.0.kind == ErrorKind::Usage {
            2
        } else {
            1
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::from_all(ErrorKind::Invalid, vec![diagnostic])
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self
            .0
            .diagnostics
            .iter()
            .map(Diagnostic::to_string)
            .collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source = self.0.source.as_deref()?;
        Some(source)
    }
}

/// Says what was being done when a lower layer failed.
///
/// The error is of the kind [`ErrorKind::Host`], and has the lower layer's as its source.
pub trait Context<T>: Sized {
    /// Fails with "cannot `action`: cause".
    fn cannot(self, action: impl Display) -> Result<T>;

    /// Fails with "cannot `verb` `path`: cause".
    fn cannot_at(self, verb: &str, path: &Path) -> Result<T> {
        self.cannot(format_args!("{verb} {}", path.display()))
    }
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| failed_action(&action, cause.into()))
    }
}

fn failed_action(action: &dyn Display, cause: Box<dyn std::error::Error + Send + Sync>) -> Error {
    Error::host(format!("cannot {action}: {cause}")).caused_by(cause)
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    fn place() -> Place {
        Place {
            file: "a\n.yaml".into(),
            position: Some(Position { line: 3, column: 7 }),
            field: "id".into(),
        }
    }

    #[test]
    fn shows_place_cause_and_fix_without_control_characters() {
        let error = Error::invalid("bad \x1b[2J").fix("mend it").at(place());
        assert_eq!(
            error.to_string(),
            "error: a\\n.yaml:3:7: id: bad \\u{1b}[2J\n  fix: mend it"
        );
    }

    #[test]
    fn a_lower_layers_error_stays_the_source() {
        let failed: io::Result<()> = Err(io::ErrorKind::StorageFull.into());
        let error = failed
            .cannot("write")
            .unwrap_err()
            .fix("make room")
            .at(place());
        assert_eq!(error.kind(), ErrorKind::Host);
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
    }

    #[test]
    fn a_wrong_flag_in_a_file_is_not_wrong_usage() {
        let error = Error::usage("not a flag");
        assert_eq!(error.exit_code(), 2);
        assert_eq!(error.at(place()).exit_code(), 1);
    }
}

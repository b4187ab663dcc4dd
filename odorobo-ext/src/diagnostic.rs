//! One message about a manifest or a launch, in the form that callers may rely on.

use std::fmt::{self, Display};

use odorobo_model::diagnostic as model;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Something was done that the operator should know of, such as the creation of a disk.
    Note,
    /// Something is allowed, but is probably not meant.
    Warning,
    /// Something is refused.
    Error,
}

/// One message for the operator: a place, a cause and a fix. It never quotes a payload.
///
/// It displays as `ch-odorobo` prints it, with control characters escaped. Its parts are not escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic(model::Diagnostic);

impl Diagnostic {
    pub(crate) fn list(diagnostics: impl IntoIterator<Item = model::Diagnostic>) -> Vec<Self> {
        diagnostics.into_iter().map(Self).collect()
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        match self.0.severity {
            model::Severity::Note => Severity::Note,
            model::Severity::Warning => Severity::Warning,
            model::Severity::Error => Severity::Error,
        }
    }

    /// The name of the manifest, fragment or payload that it is about.
    pub fn file(&self) -> Option<&str> {
        Some(&self.0.place.as_ref()?.file)
    }

    /// The line and the column in that file, each counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        let position = self.0.place.as_ref()?.position?;
        Some((position.line, position.column))
    }

    /// The manifest's field that it is about, such as `desired.storage[0].uri`.
    pub fn field(&self) -> Option<&str> {
        let field = self.0.place.as_ref()?.field.as_str();
        if field.is_empty() { None } else { Some(field) }
    }

    /// What is wrong, or what was done.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What the operator can do about it.
    pub fn fix(&self) -> Option<&str> {
        self.0.fix.as_deref()
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

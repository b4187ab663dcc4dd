//! The error for text that is not a valid value.

use std::fmt::{self, Display};

use crate::diagnostic::Error;

/// Why a value was refused, and what to write instead. It never quotes the value.
#[derive(Debug, PartialEq, Eq)]
pub struct Invalid {
    /// What is wrong.
    pub cause: &'static str,
    /// What the user can do about it.
    pub fix: &'static str,
}

impl Invalid {
    /// For text that becomes a path or a program's argument.
    pub const HOLDS_NUL: Self = Self {
        cause: "holds a NUL character",
        fix: "remove it",
    };
}

/// The fix goes on a second line. serde passes errors on as text, and the YAML decoder splits that
/// text into cause and fix again.
impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.cause, self.fix)
    }
}

impl std::error::Error for Invalid {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Error::invalid(invalid.cause).fix(invalid.fix)
    }
}

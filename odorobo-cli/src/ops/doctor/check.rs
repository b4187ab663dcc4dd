//! The result of one of `doctor`'s checks.

use odorobo_model::diagnostic::{Error, Result};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Error,
}

/// The result of one check. `--json` prints a list of these.
#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Verdict,
    pub detail: String,
    pub fix: Option<String>,
    /// The last lines of the guest's console, where they bear on this check.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub console: Vec<String>,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            status: Verdict::Ok,
            detail: detail.into(),
            fix: None,
            console: Vec::new(),
        }
    }

    pub fn warning(name: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self {
            name,
            status: Verdict::Warning,
            detail: detail.into(),
            fix: Some(fix.to_owned()),
            console: Vec::new(),
        }
    }

    pub fn error(name: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self {
            status: Verdict::Error,
            ..Self::warning(name, detail, fix)
        }
    }

    /// A check of something that every VM needs, so that a failure is an error.
    pub fn required(name: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self::ok(name, detail),
            Err(error) => Self::failed(name, Verdict::Error, error),
        }
    }

    /// A check of something that only some VMs need, so that a failure is a warning.
    pub fn optional(name: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self::ok(name, detail),
            Err(error) => Self::failed(name, Verdict::Warning, error),
        }
    }

    fn failed(name: &'static str, status: Verdict, error: Error) -> Self {
        let detail = error.cause().to_owned();
        let first_error = error
            .into_diagnostics()
            .into_iter()
            .find(|diagnostic| diagnostic.is_error());
        Self {
            name,
            status,
            detail,
            fix: first_error.and_then(|diagnostic| diagnostic.fix),
            console: Vec::new(),
        }
    }
}

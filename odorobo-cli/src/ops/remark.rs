//! Diagnostics as they pass from one of our processes to another.

use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Severity};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remarks(Vec<Remark>);

#[derive(Clone, Serialize, Deserialize)]
struct Remark {
    severity: Severity,
    message: String,
    fix: Option<String>,
}

impl From<Vec<Diagnostic>> for Remarks {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let remark_of = |diagnostic: Diagnostic| Remark {
            severity: diagnostic.severity,
            message: diagnostic.placed_message(),
            fix: diagnostic.fix,
        };
        Self(diagnostics.into_iter().map(remark_of).collect())
    }
}

impl From<Error> for Remarks {
    fn from(error: Error) -> Self {
        error.into_diagnostics().into()
    }
}

impl Remarks {
    /// Has each message say which host it is about.
    pub fn on(mut self, host: &str) -> Self {
        for remark in &mut self.0 {
            remark.message = format!("on {host}: {}", remark.message);
        }
        self
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let diagnostic_of = |remark: Remark| Diagnostic {
            severity: remark.severity,
            place: None,
            message: remark.message,
            fix: remark.fix,
        };
        self.0.into_iter().map(diagnostic_of).collect()
    }

    pub fn into_error(self) -> Error {
        Error::from_all(ErrorKind::Host, self.into_diagnostics())
    }
}

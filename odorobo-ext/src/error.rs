//! The error of every call in this crate.

use std::fmt::{self, Display};
use std::io::Write;
use std::panic::AssertUnwindSafe;

use odorobo_model::diagnostic as model;

use crate::diagnostic::Diagnostic;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag or a folder is wrong.
    Usage,
    /// The manifest or a disk image is wrong, or a payload or a volume is wrong or not supplied.
    Invalid,
    /// There is no such VM.
    NotFound,
    /// The VM is running already, or another VM or process has something that it needs.
    Conflict,
    /// The host lacks something, such as a disk or a bridge, or a system call has failed.
    Host,
    /// The registry is damaged, or a newer release has written it.
    Stored,
}

/// Why a call has failed. It displays as whole lines for the operator, with places and fixes.
#[derive(Debug)]
pub struct Error {
    /// Callers may rely on this type being unwind safe. The error is never changed, so it is.
    pub(crate) inner: AssertUnwindSafe<model::Error>,
}

impl Error {
    pub(crate) fn new(error: model::Error) -> Self {
        Self {
            inner: AssertUnwindSafe(error),
        }
    }

    /// What sort of failure this is. Where several faults were found, the first decides.
    pub fn kind(&self) -> ErrorKind {
        match self.inner.kind() {
            model::ErrorKind::Usage => ErrorKind::Usage,
            model::ErrorKind::Invalid => ErrorKind::Invalid,
            model::ErrorKind::NotFound => ErrorKind::NotFound,
            model::ErrorKind::Conflict => ErrorKind::Conflict,
            model::ErrorKind::Stored => ErrorKind::Stored,
            // The last three arise only in commands that talk to a VMM or to a guest.
            model::ErrorKind::Host
            | model::ErrorKind::Vmm
            | model::ErrorKind::Guest
            | model::ErrorKind::Timeout => ErrorKind::Host,
        }
    }

    /// Each fault that was found, with any warnings and notes of the same call.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        Diagnostic::list(self.inner.clone().into_diagnostics())
    }

    /// Prints the error, and ends the process: with 2 for wrong usage, and otherwise with 1.
    pub fn exit(&self) -> ! {
        print(&self.inner.clone().into_diagnostics());
        std::process::exit(self.inner.exit_code().into())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.0.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.inner.0.source()
    }
}

/// Prints to standard error, for the hook and for [`Error::exit`].
#[expect(
    clippy::disallowed_methods,
    reason = "both stand in for a part of a program's `main`"
)]
pub(crate) fn print(diagnostics: &[model::Diagnostic]) {
    for diagnostic in diagnostics {
        // There is nowhere to say that this failed.
        let _ = std::io::stderr().write_all(format!("{diagnostic}\n").as_bytes());
    }
}

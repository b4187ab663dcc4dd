//! Prints lines, JSON and diagnostics.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::text::{printable, printable_json};

/// Writes to standard output. A broken pipe is not an error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    bytes_unless_closed(bytes)?;
    Ok(())
}

/// As [`bytes`], but returns false if the reader has closed standard output.
pub fn bytes_unless_closed(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).cannot("write to standard output"),
    }
}

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    bytes(text_of(lines).as_bytes())
}

pub fn lines_to_stderr(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    to_stderr(text_of(lines));
}

fn text_of(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::new();
    for line in lines {
        text.push_str(&printable(line.as_ref()));
        text.push('\n');
    }
    text
}

pub fn line(line: impl AsRef<str>) -> Result<()> {
    lines([line])
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).cannot("write JSON")?;
    let mut text = printable_json(&json);
    text.push('\n');
    bytes(text.as_bytes())
}

/// The text of one item for [`json_array`]. It takes far less memory than the value.
pub fn json_item(value: &impl serde::Serialize) -> Result<Box<str>> {
    let json = serde_json::to_string_pretty(value).cannot("write JSON")?;
    Ok(printable_json(&json).into())
}

/// Prints what [`json`] would print for an array, without ever holding all of that text twice.
pub fn json_array(items: Vec<Box<str>>) -> Result<()> {
    if items.is_empty() {
        return bytes(b"[]\n");
    }
    let mut separator = "[";
    for item in items {
        let indented = item.replace('\n', "\n  ");
        bytes(format!("{separator}\n  {indented}").as_bytes())?;
        separator = ",";
    }
    bytes(b"\n]\n")
}

/// Whether standard output is a terminal.
pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Writes to standard error. If that fails, there is nowhere to say so.
pub fn to_stderr(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

pub fn diagnostics(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        to_stderr(format!("{diagnostic}\n"));
    }
}

/// Runs an operation, and prints the warnings that it gathers, whether or not it succeeds.
pub fn with_warnings<T>(operation: impl FnOnce(&mut Vec<Diagnostic>) -> T) -> T {
    let mut warnings = Vec::new();
    let outcome = operation(&mut warnings);
    diagnostics(&warnings);
    outcome
}

/// The exit code of a program with this outcome. An error is printed first.
pub fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let code = error.exit_code();
        diagnostics(&error.into_diagnostics());
        code.into()
    })
}

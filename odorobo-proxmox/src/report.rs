//! What became of each key, and the warnings and blockers that go with it.

use std::fmt::Display;

use odorobo_model::diagnostic::{Diagnostic, Place, Position};
use odorobo_model::text::printable;
use serde::Serialize;

use super::config::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Translated,
    Dropped,
    Blocking,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    /// A key, an option as `net0.firewall`, or a section as `[PENDING]`.
    pub key: String,
    /// None for what the config leaves to a default.
    pub line: Option<usize>,
    pub outcome: Outcome,
    pub detail: String,
}

/// What an entry is about.
#[derive(Clone)]
pub struct Subject {
    key: String,
    line: Option<usize>,
}

impl Subject {
    pub fn new(key: impl Into<String>, line: Option<usize>) -> Self {
        Self {
            key: key.into(),
            line,
        }
    }

    pub fn option(setting: &Setting, name: &str) -> Self {
        Self::new(format!("{}.{name}", setting.key), Some(setting.line))
    }
}

impl From<&Setting> for Subject {
    fn from(setting: &Setting) -> Self {
        Self::new(&setting.key, Some(setting.line))
    }
}

#[derive(Serialize)]
pub struct ImportReport {
    pub file: String,
    pub keys: Vec<Entry>,
    /// The errors among them are the blockers.
    pub findings: Vec<Diagnostic>,
}

impl ImportReport {
    pub fn new(file: String) -> Self {
        Self {
            file,
            keys: Vec::new(),
            findings: Vec::new(),
        }
    }

    fn enter(&mut self, Subject { key, line }: Subject, outcome: Outcome, detail: String) {
        self.keys.push(Entry {
            key,
            line,
            outcome,
            detail,
        });
    }

    /// Adds a finding, and no entry.
    pub fn find(&mut self, subject: impl Into<Subject>, finding: Diagnostic) {
        let Subject { key, line } = subject.into();
        let position = line.map(|line| Position { line, column: 1 });
        self.findings.push(finding.at(Place {
            file: self.file.clone(),
            position,
            field: key,
        }));
    }

    pub fn translated(&mut self, subject: impl Into<Subject>, target: impl Into<String>) {
        self.enter(subject.into(), Outcome::Translated, target.into());
    }

    pub fn dropped(&mut self, subject: impl Into<Subject>, reason: impl Into<String>) {
        self.enter(subject.into(), Outcome::Dropped, reason.into());
    }

    /// Drops what the user must not overlook.
    pub fn dropped_with_warning(&mut self, subject: impl Into<Subject>, reason: &str, fix: &str) {
        let subject = subject.into();
        self.warn(subject.clone(), reason, fix);
        self.dropped(subject, reason);
    }

    pub fn warn(
        &mut self,
        subject: impl Into<Subject>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.find(subject, Diagnostic::warning(cause).fix(fix));
    }

    pub fn block(
        &mut self,
        subject: impl Into<Subject>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let (subject, cause) = (subject.into(), cause.into());
        self.find(subject.clone(), Diagnostic::error(&cause).fix(fix));
        self.enter(subject, Outcome::Blocking, cause);
    }

    /// Blocks, with `--drop` as the other way out.
    pub fn block_or_drop(
        &mut self,
        subject: impl Into<Subject>,
        cause: impl Into<String>,
        remedy: impl Display,
    ) {
        let subject = subject.into();
        let fix = format!("{remedy}, or go without it: --drop {}", subject.key);
        self.block(subject, cause, fix);
    }

    /// The value that was read; or none, and a blocker.
    pub fn valid<T>(&mut self, setting: &Setting, read: Result<T, String>) -> Option<T> {
        read.map_err(|cause| self.block_or_drop(setting, cause, "correct it"))
            .ok()
    }

    pub fn covers(&self, setting: &Setting) -> bool {
        self.keys
            .iter()
            .any(|entry| entry.line == Some(setting.line) && entry.key == setting.key)
    }

    pub fn blockers(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.is_error())
            .count()
    }

    /// Puts the entries in the file's order, and the blockers last, where they are seen.
    pub fn sort(&mut self) {
        self.keys
            .sort_by_key(|entry| (entry.line.unwrap_or(usize::MAX), entry.key.contains('.')));
        let line = |finding: &Diagnostic| Some(finding.place.as_ref()?.position?.line);
        self.findings
            .sort_by_key(|finding| (finding.is_error(), line(finding).unwrap_or(usize::MAX)));
    }

    /// The entries as a table, safe for a terminal.
    pub fn table(&self) -> String {
        let width = self
            .keys
            .iter()
            .map(|entry| entry.key.len())
            .max()
            .unwrap_or(0)
            .min(28);
        let row = |Entry {
                       key,
                       outcome,
                       detail,
                       ..
                   }: &Entry| {
            let outcome = match outcome {
                Outcome::Translated => "translated",
                Outcome::Dropped => "dropped",
                Outcome::Blocking => "BLOCKING",
            };
            format!(
                "{outcome:10}  {:width$}  {}\n",
                printable(key),
                printable(detail)
            )
        };
        self.keys.iter().map(row).collect()
    }
}

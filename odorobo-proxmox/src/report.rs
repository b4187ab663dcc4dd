//! The report of an import: what became of each key, with the warnings and blockers.

use odorobo_model::diagnostic::{Diagnostic, Place, Position};
use odorobo_model::text::printable;
use serde::Serialize;

use crate::config::Setting;

/// The most that the table's column of keys is padded to. A longer key shifts only its own row.
const MAX_KEY_WIDTH: usize = 28;

/// What became of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The manifest has its equivalent.
    Translated,
    /// The manifest leaves it out.
    Dropped,
    /// There is no manifest until the user resolves it.
    Blocking,
}

/// One row of the report.
#[derive(Debug, Serialize)]
pub struct Entry {
    /// A key, an option such as `net0.firewall`, or a section such as `[PENDING]`.
    pub key: String,
    /// Its line in the config, or `None` if the config does not have it.
    pub line: Option<usize>,
    /// What became of it.
    pub outcome: Outcome,
    /// Where in the manifest it went, or why it did not.
    pub detail: String,
}

/// The key, option or section that an entry or a finding is about.
#[derive(Clone)]
pub struct Subject {
    key: String,
    line: Option<usize>,
}

impl Subject {
    /// A subject with any name. It has no line if the config does not have it.
    pub fn new(key: impl Into<String>, line: Option<usize>) -> Self {
        Self {
            key: key.into(),
            line,
        }
    }

    /// One option of a setting, such as `net0.firewall`.
    pub fn option(setting: &Setting, name: &str) -> Self {
        Self::new(format!("{}.{name}", setting.key), Some(setting.line))
    }
}

impl From<&Setting> for Subject {
    fn from(setting: &Setting) -> Self {
        Self::new(&setting.key, Some(setting.line))
    }
}

/// What became of each key of a config, and what the user should know or must resolve.
#[derive(Serialize)]
pub struct ImportReport {
    /// The name by which messages refer to the config.
    pub file: String,
    /// The entries for the config's keys, options and sections.
    pub keys: Vec<Entry>,
    /// The warnings and the errors. The errors are the blockers.
    pub findings: Vec<Diagnostic>,
}

impl ImportReport {
    /// An empty report on the config that messages call `file`.
    pub fn new(file: String) -> Self {
        Self {
            file,
            keys: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// The number of errors among the findings.
    pub fn blockers(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.is_error())
            .count()
    }

    /// Sorts the entries and the findings by line. Whatever has no line goes after the rest.
    ///
    /// A key comes before its options. The blockers follow all warnings, so that they are the last
    /// thing on the user's screen.
    pub fn sort(&mut self) {
        self.keys.sort_by_key(|entry| {
            let is_option = entry.key.contains('.');
            (entry.line.unwrap_or(usize::MAX), is_option)
        });
        self.findings
            .sort_by_key(|finding| (finding.is_error(), line_of(finding).unwrap_or(usize::MAX)));
    }

    /// The entries as a table, with control characters escaped.
    pub fn table(&self) -> String {
        let longest_key = self.keys.iter().map(|entry| entry.key.len()).max();
        let key_width = longest_key.unwrap_or(0).min(MAX_KEY_WIDTH);
        let mut table = String::new();
        for entry in &self.keys {
            // The labels are padded to one width.
            let label = match entry.outcome {
                Outcome::Translated => "translated",
                Outcome::Dropped => "dropped   ",
                Outcome::Blocking => "BLOCKING  ",
            };
            let key = printable(&entry.key);
            let detail = printable(&entry.detail);
            table.push_str(&format!("{label}  {key:key_width$}  {detail}\n"));
        }
        table
    }

    /// Whether the report already says what became of this setting.
    pub(crate) fn has_entry_for(&self, setting: &Setting) -> bool {
        self.keys
            .iter()
            .any(|entry| entry.line == Some(setting.line) && entry.key == setting.key)
    }

    /// Records that the subject is translated. `target` says where in the manifest it went.
    pub(crate) fn translated(&mut self, subject: impl Into<Subject>, target: &str) {
        self.add_entry(subject.into(), Outcome::Translated, target);
    }

    /// Records that the manifest leaves the subject out.
    pub(crate) fn dropped(&mut self, subject: impl Into<Subject>, reason: &str) {
        self.add_entry(subject.into(), Outcome::Dropped, reason);
    }

    /// Records that the manifest leaves out something that the user must not overlook.
    pub(crate) fn dropped_with_warning(
        &mut self,
        subject: impl Into<Subject>,
        reason: &str,
        fix: &str,
    ) {
        let subject = subject.into();
        self.warn(subject.clone(), reason, fix);
        self.dropped(subject, reason);
    }

    /// Adds a warning. This does not add an entry.
    pub(crate) fn warn(&mut self, subject: impl Into<Subject>, cause: &str, fix: &str) {
        self.add_finding(subject.into(), Diagnostic::warning(cause).fix(fix));
    }

    /// Records that the subject is a blocker.
    pub(crate) fn block(&mut self, subject: impl Into<Subject>, cause: &str, fix: &str) {
        let subject = subject.into();
        self.add_finding(subject.clone(), Diagnostic::error(cause).fix(fix));
        self.add_entry(subject, Outcome::Blocking, cause);
    }

    /// Records a blocker, and offers `--drop` as a second fix.
    pub(crate) fn block_droppable(&mut self, subject: impl Into<Subject>, cause: &str, fix: &str) {
        let subject = subject.into();
        let fix = format!("{fix}, or go without it: --drop {}", subject.key);
        self.block(subject, cause, &fix);
    }

    /// Records a blocker for a value that is not valid.
    pub(crate) fn block_invalid(&mut self, subject: impl Into<Subject>, cause: &str) {
        self.block_droppable(subject, cause, "correct it");
    }

    /// Records a blocker for an option that the importer does not know.
    pub(crate) fn block_unknown_option(&mut self, option: Subject) {
        self.block_invalid(option, "this option is unknown, and so is its effect");
    }

    /// Returns the parsed value of a setting. If parsing failed, records a blocker instead.
    pub(crate) fn value_or_block<T>(
        &mut self,
        setting: &Setting,
        parsed: Result<T, String>,
    ) -> Option<T> {
        match parsed {
            Ok(value) => Some(value),
            Err(cause) => {
                self.block_invalid(setting, &cause);
                None
            }
        }
    }

    fn add_entry(&mut self, subject: Subject, outcome: Outcome, detail: &str) {
        self.keys.push(Entry {
            key: subject.key,
            line: subject.line,
            outcome,
            detail: detail.to_owned(),
        });
    }

    fn add_finding(&mut self, subject: Subject, finding: Diagnostic) {
        let place = Place {
            file: self.file.clone(),
            position: subject.line.map(|line| Position { line, column: 1 }),
            field: subject.key,
        };
        self.findings.push(finding.at(place));
    }
}

fn line_of(finding: &Diagnostic) -> Option<usize> {
    let place = finding.place.as_ref()?;
    Some(place.position?.line)
}

//! One edit, as the commands report it.

use odorobo_model::diff::{Class, Verdict};
use odorobo_model::history::Step;
use serde::Serialize;

/// One edit. `--json` prints these, so the names of the fields must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    pub class: Class,
    /// The part of the VM that it changes.
    pub what: &'static str,
    pub change: String,
    /// Why it has its class.
    pub reason: &'static str,
    pub state: State,
    /// What has come of it, or what it is waiting for.
    pub detail: Option<String>,
}

/// How far an edit has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Done,
    /// It would be made, if this were no dry run.
    Planned,
    Pending,
    /// It changes nothing about this VM, and nothing waits for it.
    NoEffect,
}

impl Edit {
    pub fn pending(verdict: Verdict, what: &'static str, change: impl Into<String>) -> Self {
        Self {
            class: verdict.class,
            what,
            change: change.into(),
            reason: verdict.reason,
            state: State::Pending,
            detail: None,
        }
    }

    /// The event to log once the edit has been made.
    pub fn as_step(&self) -> Step {
        Step::ChangeApplied {
            what: self.what.to_owned(),
            change: self.change.clone(),
        }
    }

    /// The edit on one line, without its reason.
    pub fn summary(&self) -> String {
        format!("{}: {}: {}", self.class, self.what, self.change)
    }
}

//! What `sync` plans for one VM, and what has come of it.

use std::path::PathBuf;

use odorobo_model::diagnostic::{Diagnostic, Error};
use odorobo_model::values::VmId;
use serde::Serialize;

use crate::ops::apply::Outcome;

/// The furthest step for a VM. `--json` prints these names.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    None,
    /// Its edits are made live, and a new seed is staged.
    Apply,
    Start,
    Stop,
    Reboot,
    Restart,
    Prune,
}

/// How a VM stands. `--json` prints these names.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It matched its manifest already.
    Unchanged,
    /// It would be changed, if this were no dry run.
    Planned,
    Done,
    /// Something is left that this `sync` may not do, or cannot.
    Pending,
    Failed,
}

pub struct VmReport {
    pub id: VmId,
    pub name: String,
    pub manifest: Option<PathBuf>,
    pub action: Action,
    /// Whether this `sync` has changed the VM, or anything of it on the host.
    pub changed: bool,
    /// Its edits, and all else that `apply` would say of it.
    pub outcome: Option<Outcome>,
    /// What is left to do, beside any edits.
    pub pending: Vec<String>,
    pub notes: Vec<String>,
    pub errors: Vec<Diagnostic>,
}

impl VmReport {
    pub(super) fn new(id: VmId, name: String, manifest: Option<PathBuf>) -> Self {
        Self {
            id,
            name,
            manifest,
            action: Action::None,
            changed: false,
            outcome: None,
            pending: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn verdict(&self, dry_run: bool) -> Verdict {
        if self.has_failed() {
            return Verdict::Failed;
        }
        if dry_run && self.action != Action::None {
            return Verdict::Planned;
        }
        if !self.pending.is_empty() || self.outcome.as_ref().is_some_and(Outcome::is_pending) {
            return Verdict::Pending;
        }
        if self.changed {
            return Verdict::Done;
        }
        Verdict::Unchanged
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.errors.extend(error.into_diagnostics());
    }

    /// Notes that a roll has rebooted or restarted the VM.
    pub(super) fn note_boot(&mut self, action: Action) {
        self.action = action;
        self.changed = true;
        match &mut self.outcome {
            Some(outcome) if action == Action::Restart => outcome.note_restart(),
            Some(outcome) => outcome.note_reboot(),
            None => {}
        }
    }

    /// Takes in what a further `apply` has done and found.
    pub(super) fn add_outcome(&mut self, mut outcome: Outcome) {
        self.changed |= !outcome.dry_run && outcome.has_work();
        if let Some(earlier) = self.outcome.take() {
            outcome.follow(earlier);
        }
        self.outcome = Some(outcome);
    }
}

//! What `sync` plans for one VM, and what has come of it.

use std::fmt::{self, Display};
use std::path::PathBuf;

use odorobo_model::diagnostic::{Diagnostic, Error};
use odorobo_model::values::VmId;
use serde::Serialize;

use crate::ops::apply::Outcome;
use crate::ops::edits::Edit;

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

/// What a VM is left waiting for, beside any edits.
#[derive(PartialEq, Eq)]
pub enum Awaited {
    /// A roll, which this `sync` may not make.
    Roll { with_unplug: bool },
    /// A roll that confirms that its guest is well.
    Wellness,
    /// A restart, at which its unit loads a further credential.
    Credential,
    /// The recovery of the VM with this name, at which the roll has stopped.
    EarlierGuest(String),
    /// The end of a migration, which these words describe.
    Migration(String),
}

impl Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Roll { with_unplug: false } => "this takes `sync --restart`",
            Self::Roll { with_unplug: true } => "this takes `sync --restart --unplug`",
            Self::Wellness => {
                "an earlier roll did not see this guest well, so a roll begins with it"
            }
            Self::Credential => "its unit has yet to load a credential, which takes a restart",
            Self::Migration(words) => words,
            Self::EarlierGuest(name) => return write!(f, "the roll has stopped at {name}"),
        })
    }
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
    /// The edits of a VM that is meant to be stopped, which its next start will make.
    pub edits_for_next_start: Vec<Edit>,
    pub pending: Vec<Awaited>,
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
            edits_for_next_start: Vec::new(),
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

    /// Merges in what a further `apply` has done and found.
    pub(super) fn add_outcome(&mut self, mut outcome: Outcome) {
        self.changed |= !outcome.dry_run && outcome.has_work();
        if let Some(earlier) = self.outcome.take() {
            outcome.follow(earlier);
        }
        self.outcome = Some(outcome);
    }
}

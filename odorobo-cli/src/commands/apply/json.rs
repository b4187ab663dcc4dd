//! What `apply` prints as JSON.

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::values::VmId;
use serde::Serialize;

use super::effects;
use crate::ops::apply::{Action, Outcome, Restart, SeedDigests};
use crate::ops::edits::Edit;

/// The JSON form of an outcome. Its field names are a stable interface.
#[derive(Serialize)]
pub struct ApplyReport {
    id: VmId,
    name: String,
    dry_run: bool,
    running: bool,
    action: Action,
    changed_files: Vec<&'static str>,
    seed: SeedDigests,
    reboot_required: bool,
    reboot_obstacle: Option<String>,
    restart_required: Vec<Restart>,
    effects: Vec<String>,
    updated: Vec<&'static str>,
    repaired: Vec<String>,
    not_applied: Vec<Diagnostic>,
    start_obstacles: Vec<Diagnostic>,
    notes: Vec<Diagnostic>,
    live: bool,
    edits: Vec<Edit>,
}

impl ApplyReport {
    pub fn of(outcome: Outcome) -> Self {
        let mut changed_files = Vec::new();
        let mut effects = Vec::new();
        if let Some(edit) = &outcome.seed_edit {
            changed_files = effects::changed_file_names(edit);
            effects = effects::describe(edit);
        }
        Self {
            id: outcome.id,
            name: outcome.name,
            dry_run: outcome.dry_run,
            running: outcome.running,
            action: outcome.action,
            changed_files,
            seed: outcome.seeds,
            reboot_required: outcome.reboot_required,
            reboot_obstacle: outcome.reboot_obstacle,
            restart_required: joined(outcome.restart_for_faults, outcome.restart_for_edits),
            effects,
            updated: outcome.updated,
            repaired: outcome.repaired,
            not_applied: joined(outcome.unmet_fields, outcome.not_repaired),
            start_obstacles: outcome.start_obstacles,
            notes: joined(outcome.without_effect, outcome.notes),
            live: outcome.live,
            edits: outcome.edits,
        }
    }
}

fn joined<T>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
    first.extend(second);
    first
}

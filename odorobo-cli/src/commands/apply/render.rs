//! What `apply` prints, as JSON or as lines.

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::manifest::SeedFile;
use odorobo_model::values::VmId;
use serde::Serialize;

use super::effects;
use crate::ops::apply::{Action, Outcome, Restart, SeedDigests};

/// The outcome in words. `--json` prints this, so its field names are released.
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
}

impl ApplyReport {
    pub fn of(outcome: Outcome) -> Self {
        let mut changed_files = Vec::new();
        let mut effects = Vec::new();
        if let Some(edit) = &outcome.seed_edit {
            changed_files = edit
                .changed_files()
                .into_iter()
                .map(SeedFile::name)
                .collect();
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
            restart_required: outcome.restart_required,
            effects,
            updated: outcome.updated,
            repaired: outcome.repaired,
            not_applied: outcome.not_applied,
            start_obstacles: outcome.start_obstacles,
            notes: outcome.notes,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline()];
        let (updated, repaired) = if self.dry_run {
            ("would update", "would repair")
        } else {
            ("updated", "repaired")
        };
        if !self.updated.is_empty() {
            lines.push(format!("{updated}: {}", self.updated.join(", ")));
        }
        for fault in &self.repaired {
            lines.push(format!("{repaired}: {fault}"));
        }
        if !self.changed_files.is_empty() {
            lines.push(format!("changed: {}", self.changed_files.join(", ")));
        }
        for effect in &self.effects {
            lines.push(format!("  {effect}"));
        }
        if self.reboot_required && self.action != Action::Reboot {
            let mut flag = "--reboot";
            if let Some(obstacle) = &self.reboot_obstacle {
                lines.push(format!("not rebooted: {obstacle}"));
                flag = "--reboot=hard to reset it";
            }
            lines.push(format!(
                "reboot required: reboot the guest, or apply with {flag}"
            ));
        }
        for Restart { what, change } in &self.restart_required {
            lines.push(format!("restart required: {what}: {change}"));
        }
        for (label, findings) in [
            ("not applied", &self.not_applied),
            ("cannot start", &self.start_obstacles),
            ("note", &self.notes),
        ] {
            for finding in findings {
                lines.push(format!("{label}: {}", finding.placed_message()));
                if let Some(fix) = &finding.fix {
                    lines.push(format!("  fix: {fix}"));
                }
            }
        }
        lines
    }

    fn headline(&self) -> String {
        let name = &self.name;
        if !self.running {
            let next_start = if !self.start_obstacles.is_empty() {
                "would be refused"
            } else if !self.not_applied.is_empty() {
                "cannot apply all of this manifest"
            } else {
                "uses this manifest"
            };
            return format!("{name} is not running: its next start {next_start}");
        }
        match self.action {
            Action::Stage if self.dry_run => format!("{name}: would stage the new seed"),
            Action::Stage => format!("{name}: staged the new seed"),
            Action::Reboot if self.dry_run => format!("{name}: would reboot on the new seed"),
            Action::Reboot => format!("{name}: rebooted on the new seed"),
            Action::None if self.reboot_required => {
                format!("{name}: the new seed is already staged")
            }
            Action::None if self.has_nothing_to_say() => format!("{name} is up to date"),
            Action::None => format!("{name}: no seed to stage"),
        }
    }

    fn has_nothing_to_say(&self) -> bool {
        self.updated.is_empty()
            && self.repaired.is_empty()
            && self.restart_required.is_empty()
            && self.not_applied.is_empty()
            && self.start_obstacles.is_empty()
            && self.notes.is_empty()
    }
}

//! What `apply` prints, as JSON or as lines.

use odorobo_model::manifest::SeedFile;
use odorobo_model::values::VmId;
use serde::Serialize;

use super::effects;
use super::restarts::{self, Restart};
use crate::ops::apply::{Action, Outcome, SeedDigests};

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
            restart_required: restarts::describe(&outcome.changes, outcome.vmm_has_vm),
            effects,
        }
    }

    /// Whether anything is left to do. In a dry run, that includes what would have been done.
    pub fn is_pending(&self) -> bool {
        let would_act = self.dry_run && self.action != Action::None;
        would_act || self.reboot_required || !self.restart_required.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline()];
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
        lines
    }

    fn headline(&self) -> String {
        let name = &self.name;
        if !self.running {
            return format!("{name} is not running: its next start uses this manifest");
        }
        match self.action {
            Action::Stage if self.dry_run => format!("{name}: would stage the new seed"),
            Action::Stage => format!("{name}: staged the new seed"),
            Action::Reboot if self.dry_run => format!("{name}: would reboot on the new seed"),
            Action::Reboot => format!("{name}: rebooted on the new seed"),
            Action::None if self.reboot_required => {
                format!("{name}: the new seed is already staged")
            }
            Action::None if self.restart_required.is_empty() => format!("{name} is up to date"),
            Action::None => format!("{name}: no seed to stage"),
        }
    }
}

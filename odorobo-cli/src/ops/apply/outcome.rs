//! What an `apply` has found and done.

use std::collections::{BTreeMap, BTreeSet};

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::lint::CloudInitTasks;
use odorobo_model::manifest::SeedFile;
use odorobo_model::seed::Summary;
use odorobo_model::values::{Digest, VmId};
use serde::Serialize;

use super::restarts::Restart;

/// What an `apply` has found and done. In a dry run, `action`, `updated` and `repaired` are what
/// would be done, and the rest is as it stands.
pub struct Outcome {
    pub id: VmId,
    pub name: String,
    pub dry_run: bool,
    /// Whether the VM has a VMM.
    pub running: bool,
    pub action: Action,
    pub seeds: SeedDigests,
    /// Set if the manifest's seed is not the one that the guest last had.
    pub seed_edit: Option<SeedEdit>,
    pub reboot_required: bool,
    /// Why a reboot that was asked for did not happen.
    pub reboot_obstacle: Option<String>,
    /// The fields that have taken effect at once.
    pub updated: Vec<&'static str>,
    /// The faults that have been put right.
    pub repaired: Vec<String>,
    pub restart_required: Vec<Restart>,
    /// What the manifest asks for, and neither a reboot nor a restart will bring about.
    pub not_applied: Vec<Diagnostic>,
    /// Why the next start would be refused.
    pub start_obstacles: Vec<Diagnostic>,
    /// Edits that have no effect here, or not the one that the user may expect. None is pending.
    pub notes: Vec<Diagnostic>,
}

impl Outcome {
    /// Whether anything is left to do. In a dry run, that includes what would have been done.
    ///
    /// The host may be made ready for a VM that is not running at any time before its start.
    pub fn is_pending(&self) -> bool {
        if !self.running {
            return !self.not_applied.is_empty();
        }
        let acts =
            self.action != Action::None || !self.updated.is_empty() || !self.repaired.is_empty();
        (self.dry_run && acts)
            || self.reboot_required
            || !self.restart_required.is_empty()
            || !self.not_applied.is_empty()
            || !self.start_obstacles.is_empty()
    }
}

/// The furthest step that was taken.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    None,
    Stage,
    Reboot,
}

#[derive(Clone, Copy, Serialize)]
pub struct SeedDigests {
    pub desired: Option<Digest>,
    pub staged: Option<Digest>,
    pub booted: Option<Digest>,
}

/// The seed that a guest last had, and the one that it is to get.
pub struct SeedEdit {
    /// It is not known for a guest that was launched elsewhere with another seed.
    pub before: Option<Summary>,
    pub after: Summary,
    /// What the new seed asks cloud-init to do.
    pub tasks: BTreeMap<SeedFile, CloudInitTasks>,
}

impl SeedEdit {
    /// The files that differ. There are none if the earlier seed is not known.
    pub fn changed_files(&self) -> Vec<SeedFile> {
        let Some(before) = &self.before else {
            return Vec::new();
        };
        let has_changed = |file: &SeedFile| before.files.get(file) != self.after.files.get(file);
        SeedFile::ALL.into_iter().filter(has_changed).collect()
    }

    /// The first-boot work that has been added, edited or removed, as far as that is known.
    pub fn changed_first_boot_work(&self) -> BTreeSet<&str> {
        let before = self
            .before
            .as_ref()
            .and_then(|seed| seed.first_boot.as_ref());
        let (Some(before), Some(after)) = (before, &self.after.first_boot) else {
            return BTreeSet::new();
        };
        let names = before.keys().chain(after.keys()).map(String::as_str);
        // Earlier releases stored `chef` and `zypper` as first-boot work.
        let is_for_every_boot = |name: &str| {
            self.tasks
                .values()
                .any(|tasks| tasks.every_boot.contains(&name))
        };
        names
            .filter(|name| before.get(*name) != after.get(*name) && !is_for_every_boot(name))
            .collect()
    }
}

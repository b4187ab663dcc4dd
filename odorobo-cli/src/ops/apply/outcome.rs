//! What an `apply` has found and done.

use std::collections::BTreeMap;

use odorobo_model::diff::Change;
use odorobo_model::lint::CloudInitTasks;
use odorobo_model::manifest::SeedFile;
use odorobo_model::seed::Summary;
use odorobo_model::values::{Digest, VmId};
use serde::Serialize;

/// What an `apply` has found and done. In a dry run, `action` is what would be done, and the rest
/// is as it stands.
pub struct Outcome {
    pub id: VmId,
    pub name: String,
    pub dry_run: bool,
    /// Whether the VM has a VMM.
    pub running: bool,
    /// Whether that VMM has a VM, against which the hardware could be compared.
    pub vmm_has_vm: bool,
    /// Every difference that was found, before anything was done about it.
    pub changes: Vec<Change>,
    pub action: Action,
    pub seeds: SeedDigests,
    /// Set if the manifest's seed is not the one that the guest last had.
    pub seed_edit: Option<SeedEdit>,
    pub reboot_required: bool,
    /// Why a reboot that was asked for did not happen.
    pub reboot_obstacle: Option<String>,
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
}

//! What an `apply` has found and done.

use std::collections::{BTreeMap, BTreeSet};

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::diff::Class;
use odorobo_model::lint::CloudInitTasks;
use odorobo_model::manifest::{Download, OnChange, SeedFile};
use odorobo_model::seed::Summary;
use odorobo_model::values::{Digest, VmId};
use serde::Serialize;

use super::restarts::Restart;
use crate::ops::edits::{Edit, KEYS, State};

/// What an `apply` has found and done. In a dry run, `action`, `updated` and `repaired` are what
/// would be done, and the rest is as it stands.
pub struct Outcome {
    pub id: VmId,
    pub name: String,
    pub dry_run: bool,
    /// Whether live changes were asked for.
    pub live: bool,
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
    /// Every edit, with its class and what has come of it.
    pub edits: Vec<Edit>,
    /// Whether `--live` has been asked for the change of keys, now or earlier.
    pub keys_go_live: bool,
    pub restart_for_faults: Vec<Restart>,
    pub restart_for_edits: Vec<Restart>,
    /// What the manifest asks of a disk, and neither a reboot nor a restart will bring about.
    pub unmet_fields: Vec<Diagnostic>,
    /// The faults that the user must put right.
    pub not_repaired: Vec<Diagnostic>,
    /// The edits that have no effect here. None is pending.
    pub without_effect: Vec<Diagnostic>,
    /// Why the next start would be refused.
    pub start_obstacles: Vec<Diagnostic>,
    /// What the user may not expect. None of it is pending.
    pub notes: Vec<Diagnostic>,
    /// What the next start would only warn of, though it may lose data.
    pub risks: Vec<Diagnostic>,
    /// The disks that do not exist yet, in words.
    pub new_disks: Vec<String>,
    /// The base images that must be fetched.
    pub downloads: Vec<Download>,
    /// Whether the VMM runs, and is left without a guest.
    pub lacks_guest: bool,
    /// Whether a disk or a NIC could be removed live, and the user has not allowed that.
    pub awaits_unplug: bool,
    /// Whether the VM's record must be rewritten, if only for a file's new time stamp.
    pub changes_record: bool,
}

impl Outcome {
    /// Whether anything is left to do. In a dry run, that includes what would have been done.
    ///
    /// For a VM that is not running, an obstacle to its start does not count, since the host may
    /// still be prepared before that start.
    pub fn is_pending(&self) -> bool {
        let is_left = |edit: &Edit| matches!(edit.state, State::Planned | State::Pending);
        let owes_keys = self.keys_go_live
            && self
                .edits
                .iter()
                .any(|edit| edit.what == KEYS && is_left(edit));
        if !self.running {
            return owes_keys || !self.unmet_fields.is_empty();
        }
        let acts =
            self.action != Action::None || !self.updated.is_empty() || !self.repaired.is_empty();
        (self.dry_run && acts)
            || self.reboot_required
            || owes_keys
            || (self.live && self.edits.iter().any(is_left))
            || self.needs_restart()
            || !self.unmet_fields.is_empty()
            || !self.not_repaired.is_empty()
            || !self.start_obstacles.is_empty()
    }

    /// Whether anything has been done to the VM, or in a dry run would be.
    pub fn has_work(&self) -> bool {
        let is_made = |edit: &Edit| matches!(edit.state, State::Done | State::Planned);
        self.action != Action::None || !self.repaired.is_empty() || self.edits.iter().any(is_made)
    }

    /// Whether a restart would put something right.
    pub fn needs_restart(&self) -> bool {
        !self.restart_for_faults.is_empty() || !self.restart_for_edits.is_empty()
    }

    /// Merges in the outcome of an earlier `apply` of the same manifest. An edit that the earlier
    /// one found and this one does not is marked as done.
    pub fn follow(&mut self, earlier: Self) {
        let mut made = earlier.edits;
        made.retain(|edit| {
            let is_same = |other: &Edit| other.what == edit.what && other.change == edit.change;
            edit.state != State::NoEffect && !self.edits.iter().any(is_same)
        });
        for edit in &mut made {
            if edit.state != State::Done {
                edit.state = State::Done;
                edit.detail = None;
            }
        }
        self.add_edits(made);
        self.repaired.extend(earlier.repaired);
        self.seed_edit = self.seed_edit.take().or(earlier.seed_edit);
    }

    /// Notes that the VM has been started anew, which has made the edits that waited for that.
    pub fn note_restart(&mut self) {
        self.reboot_required = false;
        self.restart_for_faults.clear();
        self.restart_for_edits.clear();
        for edit in &mut self.edits {
            if matches!(edit.class, Class::Reboot | Class::Restart) {
                edit.state = State::Done;
            }
        }
    }

    /// Adds these edits, and sorts all by their class.
    pub fn add_edits(&mut self, edits: impl IntoIterator<Item = Edit>) {
        self.edits.extend(edits);
        self.edits.sort_by_key(|edit| edit.class);
    }

    /// Notes that the guest has booted with the new seed.
    pub fn note_reboot(&mut self) {
        self.action = Action::Reboot;
        self.seeds.booted = self.seeds.desired;
        self.reboot_required = false;
        for edit in &mut self.edits {
            if edit.class == Class::Reboot {
                edit.state = State::Done;
            } else if self.live && edit.class == Class::Live && edit.state == State::Pending {
                let earlier = edit.detail.take().unwrap_or_default();
                edit.detail = Some(format!(
                    "{earlier}; that was before the reboot, so apply again"
                ));
            }
        }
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
    /// This is `None` for a guest that was launched on another host with another seed.
    pub before: Option<Summary>,
    pub after: Summary,
    /// What the new seed asks cloud-init to do.
    pub tasks: BTreeMap<SeedFile, CloudInitTasks>,
    /// The manifest's `on_change`.
    pub on_change: Option<OnChange>,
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

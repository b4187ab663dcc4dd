//! Exempts existing VMs from the safety rules that were added after the first release.
//!
//! An upgrade must not stop a VM from starting. If a VM was last started by the first release and
//! its manifest is unchanged, a newer rule only warns. The hazard is then recorded, and later
//! starts accept it too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

/// A problem that one of the newer rules has found. The serialized names are part of the stored
/// format, and must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    /// Another VM, which has this id, was last started from the same manifest file.
    EarlierVm(VmId),
    /// Another VM has one of this VM's files, and one of the two writes it.
    SharedDisk {
        /// The file, as this VM names it.
        path: PathBuf,
        /// The other VM.
        with: VmId,
    },
    /// A process that the registry does not know is writing this base.
    WrittenBase(PathBuf),
    /// A writable qcow2 disk has an internal snapshot.
    InternalSnapshot {
        /// The disk.
        path: PathBuf,
        /// The time of the snapshot, as the disk has it.
        taken: u64,
    },
}

/// Decides which hazards a start lets pass, and gathers those for the VM's next record.
#[derive(Clone, Debug, Default)]
pub struct Leniency {
    pub(super) accepts_all: bool,
    pub(super) accepted_before: BTreeSet<Hazard>,
    /// What has been found and accepted so far.
    pub accepted: BTreeSet<Hazard>,
    /// Findings that do not stop a start, but that an operator should judge.
    pub risks: Vec<Diagnostic>,
}

impl Leniency {
    /// Whether the VM may start despite this hazard. If it may, the hazard is added to `accepted`.
    pub fn accepts(&mut self, hazard: Hazard) -> bool {
        let is_accepted = self.accepts_all || self.has_accepted_before(&hazard);
        if is_accepted {
            self.accepted.insert(hazard);
        }
        is_accepted
    }

    /// Whether the VM's last start let this pass.
    pub fn has_accepted_before(&self, hazard: &Hazard) -> bool {
        self.accepted_before.contains(hazard)
    }

    /// Whether it has been accepted that another VM or process has this file too.
    pub fn accepts_sharing_of(&self, file: &Path) -> bool {
        self.accepted.iter().any(|hazard| match hazard {
            Hazard::SharedDisk { path, .. } | Hazard::WrittenBase(path) => path == file,
            Hazard::EarlierVm(_) | Hazard::InternalSnapshot { .. } => false,
        })
    }
}

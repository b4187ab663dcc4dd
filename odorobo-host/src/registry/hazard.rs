//! The rules that are newer than some VMs, and how such a VM is spared them.
//!
//! An upgrade stops no VM from starting. If the first release last started a VM, and its manifest is
//! unchanged, a newer rule warns instead of refusing. What it found is accepted from then on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

/// Something that a newer rule has found. It is stored as it is, so its names must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    /// This VM was last started from the same file.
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
    /// The other warnings that only someone who is watching can judge.
    pub risks: Vec<Diagnostic>,
}

impl Leniency {
    /// Whether the VM may start in spite of this.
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

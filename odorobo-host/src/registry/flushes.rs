//! Remembers which writes to a VM's disks were not the guest's.
//!
//! A VMM writes to its qcow2 disks as it ends, even if the guest has been paused since a snapshot was
//! taken. A restore must not take that for a change.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use odorobo_model::diagnostic::Result;
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::store::Registry;
use crate::files;

const FILE_NAME: &str = "flushes.json";

/// A disk's modification times just before and after a VMM with a paused guest has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flush {
    /// The disk.
    pub path: PathBuf,
    /// The time while the VMM still ran.
    pub before: SystemTime,
    /// The time once it had ended.
    pub after: SystemTime,
}

impl Registry {
    /// What was noted when the VM was last stopped while paused.
    pub fn flushes(&self, id: VmId) -> Vec<Flush> {
        let bytes = fs::read(self.entry_folder(id).join(FILE_NAME)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }
}

impl Entry<'_> {
    /// Replaces what [`Registry::flushes`] returns.
    pub fn note_flushes(&self, flushes: &[Flush]) -> Result<()> {
        self.check_owner()?;
        let path = self.registry.entry_folder(self.id).join(FILE_NAME);
        files::replace_json(&path, &flushes)
    }
}

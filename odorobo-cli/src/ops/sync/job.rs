//! The work that is planned for one VM.

use odorobo_host::registry::Sources;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest::Download;

use super::context::ManifestFile;
use super::power::UnitChange;
use super::report::VmReport;

/// What is done to a VM ahead of the roll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Nothing,
    Apply,
    Start,
    Stop,
}

pub struct Job {
    pub file: ManifestFile,
    /// The files that the plan was made from.
    pub sources: Option<Sources>,
    pub step: Step,
    /// The images that must be fetched first.
    pub downloads: Vec<Download>,
    pub unit_changes: Vec<UnitChange>,
    pub roll: Option<RollTurn>,
    pub report: VmReport,
}

/// Why a VM is in the roll. The roll takes them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RollTurn {
    /// An earlier roll got as far as this VM, and did not see its guest become well.
    Unfinished,
    /// It needs a reboot or a restart.
    Due,
}

impl Job {
    /// Fails if the manifest's files have changed since the plan. A unit reads them anew, so it
    /// would start the VM from other contents than this `sync` then applies.
    pub fn check_files_unchanged(&self) -> Result<()> {
        if self.sources.as_ref().is_none_or(Sources::are_unchanged) {
            return Ok(());
        }
        Err(
            Error::conflict("its files have changed since this sync read them")
                .fix("run `sync` again"),
        )
    }
}

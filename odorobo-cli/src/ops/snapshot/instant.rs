//! Freezes and pauses a guest while its disks are copied, and checks afterwards that they did not
//! change.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_host::snapshots::Consistency;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::values::Digest;

use crate::machine::{BootMark, Machine, VmDisk};
use crate::ops::hold::{Hold, Task};

const API_SECONDS: u64 = 60;

/// The time in which a VM's disks must not change. The guest is released when this is dropped.
pub struct Stillness<'a> {
    machine: &'a Machine,
    hold: Option<Hold<'a>>,
    pub consistency: Consistency,
    began: Instant,
    boot: Option<BootMark>,
    stamps: Vec<(PathBuf, Option<Digest>)>,
}

/// The error for a running guest that must be frozen for the sake of `disk`, and cannot be.
pub fn needs_freeze(machine: &Machine, disk: &VmDisk, cause: &str) -> Error {
    let message = format!(
        "a copy of {} would lack completed writes: before v54 the VMM does not flush a qcow2 disk \
         unless its guest is frozen, and {} cannot be frozen: {cause}",
        disk.path.display(),
        machine.name()
    );
    Error::guest(message).fix(
        "stop the VM first; or let it run with an agent (`vsock: {agent: {builtin: true}}`), or on v54",
    )
}

impl<'a> Stillness<'a> {
    /// `state` is that of the VM's guest, if it has one. `unflushed` is a disk that needs a freeze.
    pub fn begin(
        machine: &'a Machine,
        state: Option<&VmState>,
        disks: &[VmDisk],
        unflushed: Option<&VmDisk>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let mut stillness = Self {
            machine,
            hold: None,
            consistency: Consistency::Stopped,
            began: Instant::now(),
            boot: machine.boot_mark(),
            stamps: Vec::new(),
        };
        if let Some(state) = state {
            stillness.hold_guest(state, unflushed, warnings)?;
        }
        for disk in disks {
            stillness
                .stamps
                .push((disk.path.clone(), stamp_of(&disk.path)));
        }
        Ok(stillness)
    }

    fn hold_guest(
        &mut self,
        state: &VmState,
        unflushed: Option<&VmDisk>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let mut why_not_frozen = Some("it is paused".to_owned());
        if *state == VmState::Running {
            let requires_freeze = unflushed.is_some();
            let hold = Hold::begin(self.machine, Task::FreezeAndPause { requires_freeze })?;
            why_not_frozen = hold.why_not_frozen.clone();
            self.hold = Some(hold);
        }
        let Some(cause) = why_not_frozen else {
            self.consistency = Consistency::Frozen;
            return Ok(());
        };
        if let Some(disk) = unflushed {
            return Err(needs_freeze(self.machine, disk, &cause));
        }
        self.consistency = Consistency::Paused;
        let message = format!(
            "the disks of {} are kept as a power cut would leave them, since it cannot be frozen: {cause}",
            self.machine.name()
        );
        warnings.push(
            Diagnostic::warning(message).fix("a guest that runs with an agent is frozen first"),
        );
        Ok(())
    }

    /// Releases the guest, and returns how long it was held. Fails if the copies may not be of one
    /// instant.
    pub fn end(mut self) -> Result<Duration> {
        self.check()?;
        let Some(hold) = &mut self.hold else {
            return Ok(Duration::ZERO);
        };
        hold.release()?;
        Ok(self.began.elapsed())
    }

    fn check(&self) -> Result<()> {
        let spoilt = |cause: String| {
            Error::conflict(format!("{cause} during the copy, so no snapshot is kept"))
                .fix("try again")
        };
        if self.consistency != Consistency::Stopped {
            let vmm = self.machine.vmm(Deadline::in_seconds(API_SECONDS))?;
            if vmm.state() != Some(&VmState::Paused) || self.machine.boot_mark() != self.boot {
                let name = self.machine.name();
                return Err(spoilt(format!("{name} was resumed, rebooted or stopped")));
            }
        }
        for (path, stamp) in &self.stamps {
            if stamp_of(path) != *stamp {
                return Err(spoilt(format!("{} was written", path.display())));
            }
        }
        Ok(())
    }
}

fn stamp_of(path: &Path) -> Option<Digest> {
    path.metadata().ok().map(|file| files::stamp(&file))
}

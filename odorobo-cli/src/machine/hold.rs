//! Resumes and thaws a guest that was paused or frozen for a snapshot or a migration.
//!
//! The process that holds the guest writes the steps to undo into a note, `hold.json`, and keeps
//! that file locked. If the note is neither locked nor empty, its process was killed. The next
//! command that needs the guest then carries out those steps.

use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;

use odorobo_host::api::Action;
use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::handle::{Machine, Vmm};
use super::waiting::Progress;
use crate::guest::freeze;

/// This limit is long, because the VMM does not answer while it saves or restores a guest's memory.
const RESUME_SECONDS: u64 = 3600;
const THAW_SECONDS: u64 = 300;
const THAW_ATTEMPT_SECONDS: u64 = 30;

/// The steps that release a held guest.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Undo {
    pub resume: bool,
    pub thaw: bool,
}

#[derive(Serialize, Deserialize)]
struct NoteContent {
    undo: Undo,
    /// The VMM that the note is about. A note from an earlier run of the VM is ignored.
    vmm_pid: Option<u32>,
}

/// The note, which is locked until this is dropped.
pub struct HoldNote(File);

impl HoldNote {
    pub fn write(&self, undo: Undo, machine: &Machine) -> Result<()> {
        let content = NoteContent {
            undo,
            vmm_pid: machine.vmm_pid(),
        };
        let write = || {
            self.0.set_len(0)?;
            self.0.write_all_at(&serde_json::to_vec(&content)?, 0)
        };
        write().cannot_at("write", &machine.record.launched.folder.hold_note())
    }

    pub fn clear(self) {
        // A failure is harmless: the next command would only release the guest once more.
        let _ = self.0.set_len(0);
    }
}

impl Machine {
    /// Waits until no other command holds the guest. If one was killed while it held the guest,
    /// this releases the guest.
    pub fn await_release(&self, deadline: Deadline, progress: Progress<'_>) -> Result<()> {
        if self.record.launched.folder.hold_note().exists() {
            self.lock_hold_note(deadline, progress)?.clear();
        }
        Ok(())
    }

    /// As [`await_release`](Self::await_release), but returns the locked note, so that other
    /// commands have to wait.
    pub fn lock_hold_note(&self, deadline: Deadline, progress: Progress<'_>) -> Result<HoldNote> {
        let path = self.record.launched.folder.hold_note();
        let file = files::open_for_folders_owner(&path).cannot_at("open", &path)?;
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            progress(&format!(
                "waiting for a snapshot or a migration of {}",
                self.name()
            ));
            if !deadline.pause_ms(20) {
                let message = format!("{} is frozen or paused for a copy", self.name());
                return Err(Error::conflict(message).fix("let that finish, and try again"));
            }
        }
        if let Ok(NoteContent { undo, vmm_pid }) = serde_json::from_reader(&file)
            && vmm_pid == self.vmm_pid()
        {
            self.release(undo)?;
        }
        Ok(HoldNote(file))
    }

    /// Resumes and thaws the guest. A VM that has ended needs neither.
    pub fn release(&self, undo: Undo) -> Result<()> {
        if undo.resume {
            self.resume_if_paused()?;
        }
        if undo.thaw {
            self.thaw()?;
        }
        Ok(())
    }

    fn resume_if_paused(&self) -> Result<()> {
        let deadline = Deadline::in_seconds(RESUME_SECONDS);
        let mut vmm = self.vmm(deadline)?;
        while matches!(vmm, Vmm::Starting | Vmm::Empty) && deadline.pause_ms(10) {
            vmm = self.vmm(deadline)?;
        }
        if vmm.state() != Some(&VmState::Paused) {
            return Ok(());
        }
        let resumed = self.api(deadline)?.send(Action::Resume);
        resumed.cannot(format_args!("resume {}", self.name()))
    }

    fn thaw(&self) -> Result<()> {
        let agent = self.agent()?;
        let boot = self.boot_mark();
        let deadline = Deadline::in_seconds(THAW_SECONDS);
        while self.is_running()? && self.boot_mark() == boot {
            let Err(error) = freeze::thaw(&agent, deadline.at_most_seconds(THAW_ATTEMPT_SECONDS))
            else {
                break;
            };
            if !deadline.pause_ms(100) {
                let message = format!("{} may still be frozen: {}", self.name(), error.cause());
                return Err(Error::guest(message)
                    .fix("run `fsfreeze --unfreeze` on each of its filesystems, or restart it with --force"));
            }
        }
        Ok(())
    }
}

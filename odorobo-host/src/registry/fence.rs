//! Keeps a VM from starting while it is on its way between two hosts, after it has left, and while its
//! disks are half restored.
//!
//! A fence is kept apart from the VM's entry, so that it outlasts `rm`.

use std::fs::{self, File};
use std::path::PathBuf;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::Mode;
use odorobo_model::text::shell_quote;
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::replacement::Replacement;
use super::store::{Registry, with_state_fix};
use super::ticket::Ticket;
use crate::deadline::Deadline;
use crate::files;
use crate::sys::{self, OfdLock};
use crate::vmm_lock::VmmLock;

/// Why a VM must not start. The serialized names are part of the stored format, and must not
/// change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Fence {
    /// `migrate` is sending the VM. The target cannot run it yet, so this holds only while that
    /// command lives.
    Leaving(Departure),
    /// The target may have the whole guest, paused. The VMM here may have ended for that.
    HandingOver(Departure),
    /// The target has been told to run the VM, or is about to be, and has not confirmed it.
    HandedOver(Departure),
    /// The VM is another host's.
    Left(Departure),
    /// The VM is coming from another host, which has not given it up yet.
    Arriving(Arrival),
    /// A restore has verified copies of all disks, and may have put only some in place.
    Restoring {
        /// The copies.
        replacements: Vec<Replacement>,
    },
}

/// A migration, as its source remembers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    /// The VM's name.
    pub name: String,
    /// The other host.
    pub host: String,
    /// The migration.
    pub ticket: Ticket,
    /// Whether the target is to resume the guest. This is false if the operator had paused it.
    pub resumes: bool,
    /// The files of which the other host has its own copies.
    pub left_behind: Vec<PathBuf>,
}

/// A migration, as its target remembers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// The VM's name.
    pub name: String,
    /// The source, by its own host name.
    pub host: String,
    /// The migration.
    pub ticket: Ticket,
    /// The VM's manifest on this host.
    pub manifest: PathBuf,
    /// Whether the guest comes with its memory.
    pub is_live: bool,
    /// Whether it comes with its filesystems frozen.
    pub is_frozen: bool,
    /// Whether its unit is to start it when this host boots.
    pub starts_at_boot: bool,
    /// Whether the VM stays stopped after an offline migration.
    pub stays_stopped: bool,
    /// The stock flags to start it with.
    pub flags: Vec<String>,
    /// The files that are being copied here.
    pub replacements: Vec<Replacement>,
    /// Whether all of those have arrived, and have been verified.
    pub has_all_files: bool,
    /// How the VM had left this host, if it has been here before.
    pub earlier: Option<Departure>,
}

/// The result of checking the fence, for a start that the fence does not refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fenced {
    /// Nothing is in its way.
    No,
    /// It must first call [`Entry::finish_restore`].
    ByUnfinishedRestore,
}

/// No other snapshot, restore or migration of the VM runs until this is dropped.
#[derive(Debug)]
pub struct DiskLock {
    _file: File,
    path: PathBuf,
}

impl Drop for DiskLock {
    fn drop(&mut self) {
        // A file that stays is locked again by the next command.
        let _ = fs::remove_file(&self.path);
    }
}

impl Fence {
    /// The error for a command that would start or change the VM.
    pub fn refusal(&self, id: VmId) -> Error {
        let reclaim =
            format!("if you are sure that it does not run there, `ch-odorobo reclaim {id}`");
        match self {
            Self::Leaving(Departure { name, host, .. }) => {
                Error::conflict(format!("{name} is being migrated to {host}"))
                    .fix("let that finish")
            }
            Self::HandingOver(Departure { name, host, .. })
            | Self::HandedOver(Departure { name, host, .. }) => {
                let message = format!("the migration of {name} to {host} has no known outcome yet");
                Error::conflict(message).fix(format!(
                    "`ch-odorobo migrate {id} {}` asks that host, and settles it; or, {reclaim}",
                    shell_quote(host)
                ))
            }
            Self::Left(Departure { name, host, .. }) => Error::conflict(format!(
                "{name} has moved to {host}, and is no longer this host's"
            ))
            .fix(format!("to run it here, migrate it back; or, {reclaim}")),
            Self::Arriving(Arrival { name, host, .. }) => {
                let message = format!("{name} is arriving from {host}, which may still run it");
                Error::conflict(message).fix(format!(
                    "let `migrate` finish there, or run it again; or, {reclaim}"
                ))
            }
            Self::Restoring { .. } => {
                Error::conflict(format!("a restore of the VM {id} was cut short"))
                    .fix("start the VM or restore it again, either of which finishes that")
            }
        }
    }

    /// Whether a migration of the VM has begun, and has no outcome yet.
    pub fn is_in_transit(&self) -> bool {
        !matches!(self, Self::Left(_) | Self::Restoring { .. })
    }

    /// The VM's name, unless this is a restore's fence.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Leaving(departure)
            | Self::HandingOver(departure)
            | Self::HandedOver(departure)
            | Self::Left(departure) => Some(&departure.name),
            Self::Arriving(arrival) => Some(&arrival.name),
            Self::Restoring { .. } => None,
        }
    }
}

impl Registry {
    /// The VM's fence as it is stored, even if it no longer holds.
    pub fn stored_fence(&self, id: VmId) -> Result<Option<Fence>> {
        let path = self.fence_file(id, "json");
        let Some(bytes) = files::if_present(fs::read(&path)).cannot_at("read", &path)? else {
            return Ok(None);
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| {
            let message = format!(
                "{} says that this VM may be on another host, and cannot be read: {cause}",
                path.display()
            );
            Error::stored(message).fix(format!(
                "upgrade odorobo-ext; or, if the VM runs nowhere else, `ch-odorobo reclaim {id}`"
            ))
        })
    }

    /// The fence that is in force now. A `Leaving` fence lapses when its command ends.
    pub fn fence(&self, id: VmId) -> Result<Option<Fence>> {
        match self.stored_fence(id)? {
            Some(Fence::Leaving(_)) if !self.disk_lock(id).is_held()? => Ok(None),
            fence => Ok(fence),
        }
    }

    /// Every VM that has a stored fence.
    pub fn fenced_ids(&self) -> Result<Vec<VmId>> {
        let names = files::names_in(&self.root.join("fences"))?;
        let stems = names.iter().filter_map(|name| name.strip_suffix(".json"));
        Ok(stems.filter_map(|stem| stem.parse().ok()).collect())
    }

    /// Fails if the VM must not be started in this way.
    pub fn check_fence(&self, id: VmId, mode: &Mode) -> Result<Fenced> {
        match self.fence(id)? {
            None => Ok(Fenced::No),
            Some(Fence::Restoring { .. }) => Ok(Fenced::ByUnfinishedRestore),
            Some(Fence::Arriving(_)) if matches!(mode, Mode::Incoming(_)) => Ok(Fenced::No),
            Some(fence) => Err(fence.refusal(id)),
        }
    }

    /// Fails if the VM is on its way between two hosts, or has left this one.
    pub fn check_is_here(&self, id: VmId) -> Result<()> {
        self.check_fence(id, &Mode::Boot)?;
        Ok(())
    }

    /// Fails if the VM is on its way between two hosts.
    pub fn check_not_in_transit(&self, id: VmId) -> Result<()> {
        match self.fence(id)?.filter(Fence::is_in_transit) {
            Some(fence) => Err(fence.refusal(id)),
            None => Ok(()),
        }
    }

    /// Replaces or removes the VM's fence, durably.
    pub fn set_fence(&self, id: VmId, fence: Option<&Fence>) -> Result<()> {
        let path = self.fence_file(id, "json");
        match fence {
            Some(fence) => files::replace_json(&path, fence).map_err(with_state_fix)?,
            None => files::remove(&path)?,
        }
        files::sync_folder(&self.root.join("fences"))
    }

    /// Takes the lock that a snapshot, a restore or a migration needs, as does any change of the fence.
    pub fn lock_disks(&self, id: VmId, deadline: Deadline) -> Result<DiskLock> {
        self.create().map_err(with_state_fix)?;
        files::private_folder(&self.root.join("fences"))?;
        files::sync_folder(&self.root)?;
        let VmmLock { path, offset } = self.disk_lock(id);
        loop {
            let file = files::private_file()
                .open(&path)
                .cannot_at("create", &path)
                .map_err(with_state_fix)?;
            if !sys::try_lock(&file, OfdLock::Exclusive(offset)).cannot_at("lock", &path)? {
                if deadline.pause_ms(20) {
                    continue;
                }
                let message = format!(
                    "another command is taking a snapshot of the VM {}, restoring it or migrating it",
                    self.describe(id)
                );
                return Err(Error::conflict(message).fix("let it finish, and try again"));
            }
            // The previous holder deletes the file when it finishes. A lock on a deleted file
            // excludes nobody, so in that case try again.
            if files::is_still_at(&file, &path)? {
                return Ok(DiskLock { _file: file, path });
            }
        }
    }

    fn disk_lock(&self, id: VmId) -> VmmLock {
        VmmLock {
            path: self.fence_file(id, "lock"),
            offset: 0,
        }
    }

    pub(super) fn fence_file(&self, id: VmId, extension: &str) -> PathBuf {
        self.root.join("fences").join(format!("{id}.{extension}"))
    }
}

impl Entry<'_> {
    /// Puts all of these files in place. Once the fence is written, that happens even if this process
    /// is killed, since the VM's next start does the rest.
    pub fn replace_disks(&self, replacements: Vec<Replacement>) -> Result<()> {
        let fence = Fence::Restoring {
            replacements: replacements.clone(),
        };
        self.registry.set_fence(self.id, Some(&fence))?;
        self.put_in_place(&replacements)
    }

    /// Does what a restore that was cut short has left undone.
    pub fn finish_restore(&self, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        if let Some(Fence::Restoring { replacements }) = self.registry.stored_fence(self.id)? {
            self.put_in_place(&replacements)?;
            warnings.push(Diagnostic::note(
                "an earlier restore was cut short, and all of its disks are now in place",
            ));
        }
        Ok(())
    }

    fn put_in_place(&self, replacements: &[Replacement]) -> Result<()> {
        for replacement in replacements {
            replacement
                .put_in_place(self.registry, self.id)
                .map_err(|error| {
                    error.fix("put that right; the VM's next start then finishes the restore")
                })?;
        }
        self.registry.set_fence(self.id, None)
    }
}

//! One VM's entry, locked for change.
//!
//! The record says which CID the VM has, and is replaced in one step. A claim that the record does
//! not name was left by a crash. The VM's next change drops it, and so does another VM that asks
//! for that CID.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::values::{Cid, VmId};

use super::format::{self, Stored};
use super::index;
use super::record::Record;
use super::store::{Claimant, Registry, with_state_fix};
use crate::deadline::Deadline;
use crate::files;
use crate::sys::{self, OfdLock, ProcessLock};

/// How long a command waits for another that is changing the same VM.
const LOCK_WAIT_SECONDS: u64 = 60;

/// A VM counts as running while some process has this open.
#[derive(Debug)]
pub struct Lease {
    file: File,
    /// The lock by which the VMM's process can be found.
    pub(crate) process_lock: ProcessLock,
}

impl From<Lease> for OwnedFd {
    fn from(lease: Lease) -> Self {
        lease.file.into()
    }
}

/// A VM's entry. No other process or thread can change it until this is dropped.
#[derive(Debug)]
pub struct Entry<'a> {
    pub(super) registry: &'a Registry,
    pub(super) id: VmId,
    path: PathBuf,
    /// The open folder, which carries the lock.
    folder: File,
    stored: Stored,
}

impl Registry {
    /// Locks a VM's entry, and creates it first if need be.
    pub fn lock(&self, id: VmId) -> Result<Entry<'_>> {
        self.create().map_err(with_state_fix)?;
        if !self.has_hints_for_names() {
            // Until this succeeds, a search reads every record.
            let _ = self.index_all();
        }
        let path = self.entry_folder(id);
        // An `rm` may take the folder away at any point before the lock is ours.
        loop {
            match fs::DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_symlink() => {}
                created => created.cannot_at("create", &path).map_err(with_state_fix)?,
            }
            if let Some(entry) = self.lock_existing(id)? {
                return Ok(entry);
            }
        }
    }

    /// Adds the index hints that earlier releases did not write. Fails rather than wait for an
    /// entry that another command has locked.
    fn index_all(&self) -> Result<()> {
        for id in self.ids()? {
            if matches!(self.read(id), Ok(Stored::Valid(_)))
                && let Some(entry) = self.lock_before(id, Deadline::in_seconds(0))?
                && let Some(record) = entry.stored.valid()
            {
                self.add_hints(id, &index::keys_of(record))?;
            }
        }
        self.mark_as_indexed()
    }

    /// Locks a VM's entry, if it has one.
    pub fn lock_existing(&self, id: VmId) -> Result<Option<Entry<'_>>> {
        self.lock_before(id, Deadline::in_seconds(LOCK_WAIT_SECONDS))
    }

    /// As [`lock_existing`](Self::lock_existing), but it waits only until the deadline.
    pub fn lock_before(&self, id: VmId, deadline: Deadline) -> Result<Option<Entry<'_>>> {
        let path = self.entry_folder(id);
        loop {
            let Some(folder) = files::if_present(File::open(&path)).cannot_at("open", &path)?
            else {
                return Ok(None);
            };
            if !wait_for_lock(&folder, &path, deadline)? {
                let message = format!("another command is changing the VM {}", self.describe(id));
                return Err(Error::conflict(message).fix("let it finish, and try again"));
            }
            // If the folder was removed while we waited, its lock keeps nobody out.
            if files::is_still_at(&folder, &path)? {
                let stored = self.read(id)?;
                return Ok(Some(Entry {
                    registry: self,
                    id,
                    path,
                    folder,
                    stored,
                }));
            }
        }
    }
}

/// Returns false if the lock is not ours by the deadline.
fn wait_for_lock(folder: &File, path: &Path, deadline: Deadline) -> Result<bool> {
    let mut pause = 1;
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error).cannot_at("lock", path),
        }
        if !deadline.pause_ms(pause) {
            return Ok(false);
        }
        pause = (pause + 1).min(50);
    }
}

impl Entry<'_> {
    /// The VM's record as it stands.
    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Takes the lease, or returns `None` if the VM is running.
    ///
    /// The lock is a shared one, which needs only read access, so a VM can restart from a read-only
    /// state folder. The entry's own lock keeps two starts from both finding it free.
    pub fn lease(&self) -> Result<Option<Lease>> {
        let lock = self.registry.lease(self.id);
        let path = &lock.path;
        let file = File::open(path)
            .or_else(|_| files::private_file().open(path))
            .cannot_at("create", path)
            .map_err(with_state_fix)?;
        if sys::is_byte_locked(&file, lock.offset).cannot_at("lock", path)?
            || !sys::try_lock(&file, OfdLock::Shared(lock.offset)).cannot_at("lock", path)?
        {
            return Ok(None);
        }
        let process_lock = lock.process_lock(&file);
        Ok(Some(Lease { file, process_lock }))
    }

    /// Fails unless the entry is this user's. Root could write in another user's, but that user
    /// could then not read what root had written.
    pub fn check_owner(&self) -> Result<()> {
        let owner = self
            .folder
            .metadata()
            .cannot_at("inspect", &self.path)?
            .uid();
        if owner == files::this_user() {
            return Ok(());
        }
        let vm = self.registry.describe(self.id);
        let message = format!("the VM {vm} belongs to the user with the id {owner}");
        Err(Error::conflict(message).fix(format!("run this as that user: sudo -u '#{owner}'")))
    }

    /// Makes `record` durable, with the claim that it names, and drops the VM's other claims.
    /// If nothing has changed, nothing is written.
    ///
    /// If only findings have changed and they cannot be written, that is a warning. So a VM still
    /// starts from a state folder that is full or read-only.
    pub fn commit(&mut self, record: &Record, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let has_same_essentials = self
            .stored
            .valid()
            .is_some_and(|stored| stored == record || stored.essentials() == record.essentials());
        // A start that was killed after its rename has not synced it, so this one must.
        if !has_same_essentials || self.unsynced_marker().exists() {
            self.write_durably(record)?;
        } else if let Err(error) = self.write(record) {
            warnings.extend(with_state_fix(error).into_warnings());
        }
        for cid in self.marked_cids()? {
            if Some(cid) != record.cid {
                self.release(cid)?;
            }
        }
        Ok(())
    }

    /// Makes `record` durable even if only its findings have changed. Use this when the findings
    /// must not be lost, as after a live change.
    pub fn commit_findings(&mut self, record: &Record) -> Result<()> {
        if self.stored.valid() == Some(record) {
            return Ok(());
        }
        self.write_durably(record)
    }

    fn write_durably(&mut self, record: &Record) -> Result<()> {
        let unsynced = self.unsynced_marker();
        files::private_file()
            .open(&unsynced)
            .cannot_at("write in", &self.path)
            .map_err(with_state_fix)?;
        files::sync_folder(&self.registry.claims_folder())?;
        files::sync_folder(&self.registry.entries_folder())?;
        self.write(record).map_err(with_state_fix)?;
        self.folder.sync_all().cannot_at("sync", &self.path)?;
        files::remove(&unsynced)
    }

    fn unsynced_marker(&self) -> PathBuf {
        self.path.join("unsynced")
    }

    /// Writes the record and its hints, as far as they are not there already.
    fn write(&mut self, record: &Record) -> Result<()> {
        let keys = index::keys_of(record);
        self.registry.add_hints(self.id, &keys)?;
        if self.stored.valid() == Some(record) {
            return Ok(());
        }
        format::write(&self.registry.record_path(self.id), record)?;
        self.stored = Stored::Valid(Box::new(record.clone()));
        self.registry.remove_hints_except(self.id, &keys)
    }

    /// Goes back to an earlier record, and to its CID.
    pub fn restore(&mut self, record: &Record, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        if let Some(cid) = record.cid
            && !self.claim(cid)?
        {
            return Err(Error::conflict(format!(
                "another VM has taken CID {cid} meanwhile"
            )));
        }
        self.commit(record, warnings)
    }

    /// Removes the entry. The record goes first, so that no CID is free while a record names it.
    pub fn remove(self) -> Result<()> {
        files::remove(&self.registry.record_path(self.id)).map_err(with_state_fix)?;
        self.folder.sync_all().cannot_at("sync", &self.path)?;
        for cid in self.marked_cids()? {
            self.release(cid)?;
        }
        if let Some(cid) = self.stored.valid().and_then(|record| record.cid) {
            self.release(cid)?;
        }
        self.registry
            .remove_hints_except(self.id, &BTreeSet::new())?;
        fs::remove_dir_all(&self.path).cannot_at("remove", &self.path)
    }

    fn marker(&self, cid: Cid) -> PathBuf {
        self.path.join(format!("cid-{cid}"))
    }

    /// The CIDs that this VM may have claimed.
    pub(super) fn marked_cids(&self) -> Result<Vec<Cid>> {
        let names = files::names_in(&self.path)?;
        let numbers = names.iter().filter_map(|name| name.strip_prefix("cid-"));
        Ok(numbers.filter_map(|number| number.parse().ok()).collect())
    }

    pub(super) fn holds(&self, cid: Cid) -> Result<bool> {
        Ok(self.registry.claimant(cid)? == Some(Claimant::Vm(self.id)))
    }

    /// Claims `cid`, or returns false if another VM has it.
    pub(super) fn claim(&self, cid: Cid) -> Result<bool> {
        if let Some(claimant) = self.registry.claimant(cid)? {
            return Ok(claimant == Claimant::Vm(self.id));
        }
        let marker = self.marker(cid);
        files::private_file()
            .open(&marker)
            .cannot_at("create", &marker)
            .map_err(with_state_fix)?;
        let claim = self.registry.claim_path(cid);
        match symlink(self.id.to_string(), &claim) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error)
                .cannot_at("create", &claim)
                .map_err(with_state_fix),
        }
    }

    pub(super) fn release(&self, cid: Cid) -> Result<()> {
        if self.holds(cid)? {
            files::remove(&self.registry.claim_path(cid))?;
        }
        files::remove(&self.marker(cid))
    }
}

//! One VM's entry, locked for change.
//!
//! The record is the truth, and is replaced in one step. A claim that its VM's record does not name was
//! left by a crash; the VM's next change drops it, and so does another VM that asks for that CID.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::{Cid, VmId};

use super::{Record, Registry, Stored, state_fix};
use crate::stream::Deadline;
use crate::sys::OfdLock;
use crate::{files, sys};

/// While this file is open, the VM is running.
pub struct Lease(pub File);

pub struct Entry<'a> {
    pub(super) registry: &'a Registry,
    pub(super) id: VmId,
    path: PathBuf,
    folder: File,
    pub stored: Stored,
}

impl Registry {
    /// Locks a VM's entry, creating it if need be.
    pub fn lock(&self, id: VmId) -> Result<Entry<'_>> {
        self.create().map_err(state_fix)?;
        let path = self.folder(id);
        // An `rm` may take the folder away at any point before the lock is ours.
        loop {
            match fs::DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_symlink() => {}
                made => made.cannot_at("create", &path).map_err(state_fix)?,
            }
            if let Some(entry) = self.lock_existing(id)? {
                return Ok(entry);
            }
        }
    }

    pub fn lock_existing(&self, id: VmId) -> Result<Option<Entry<'_>>> {
        self.lock_within(id, Duration::from_secs(60))
    }

    pub(super) fn lock_within(&self, id: VmId, patience: Duration) -> Result<Option<Entry<'_>>> {
        let (path, deadline) = (self.folder(id), Deadline::after(patience));
        loop {
            let Some(folder) = files::if_present(File::open(&path)).cannot_at("open", &path)?
            else {
                return Ok(None);
            };
            for tries in 1.. {
                match folder.try_lock() {
                    Ok(()) => break,
                    Err(TryLockError::WouldBlock) if deadline.pause(tries.min(50)) => {}
                    Err(TryLockError::WouldBlock) => {
                        let error = Error::host(format!(
                            "another command is changing the VM {}",
                            self.describe(id)
                        ));
                        return Err(error.fix("let it finish, and try again"));
                    }
                    Err(TryLockError::Error(error)) => return Err(error).cannot_at("lock", &path),
                }
            }
            // A lock on a folder that was removed meanwhile excludes nobody.
            let named = files::if_present(path.metadata())
                .cannot_at("inspect", &path)?
                .map(|named| named.ino());
            if named == Some(folder.metadata().cannot_at("inspect", &path)?.ino()) {
                return Ok(Some(Entry {
                    registry: self,
                    id,
                    stored: self.read(id)?,
                    path,
                    folder,
                }));
            }
        }
    }
}

impl Entry<'_> {
    /// Takes the lease; none if the VM is running. The entry's lock makes the test and the taking one step.
    pub fn lease(&self) -> Result<Option<Lease>> {
        let path = self.path.join("lease");
        // Read access is enough, so a VM restarts from a read-only state folder.
        let file = File::open(&path).or_else(|_| files::private_file().open(&path));
        let file = file.cannot_at("create", &path).map_err(state_fix)?;
        let taken = sys::is_locked(&file)
            .and_then(|held| Ok(!held && sys::try_lock(&file, OfdLock::Shared)?));
        Ok(taken.cannot_at("lock", &path)?.then_some(Lease(file)))
    }

    fn marker(&self, cid: Cid) -> PathBuf {
        self.path.join(format!("cid-{cid}"))
    }

    /// The CIDs that this VM may have claimed.
    pub(super) fn marked(&self) -> Result<Vec<Cid>> {
        Ok(files::names_in(&self.path)?
            .iter()
            .filter_map(|name| name.strip_prefix("cid-")?.parse().ok())
            .collect())
    }

    pub(super) fn holds(&self, cid: Cid) -> Result<bool> {
        Ok(self.registry.claimant(cid)? == Some(self.id.to_string()))
    }

    /// Claims `cid`, unless another VM has.
    pub(super) fn claim(&self, cid: Cid) -> Result<bool> {
        if let Some(claimant) = self.registry.claimant(cid)? {
            return Ok(claimant == self.id.to_string());
        }
        let (marker, claim) = (self.marker(cid), self.registry.claim_path(cid));
        files::private_file()
            .open(&marker)
            .cannot_at("create", &marker)
            .map_err(state_fix)?;
        match std::os::unix::fs::symlink(self.id.to_string(), &claim) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            made => made
                .map(|()| true)
                .cannot_at("create", &claim)
                .map_err(state_fix),
        }
    }

    pub(super) fn release(&self, cid: Cid) -> Result<()> {
        if self.holds(cid)? {
            files::remove(&self.registry.claim_path(cid))?;
        }
        files::remove(&self.marker(cid))
    }

    /// Makes `record` durable, with the claim that it names, and drops the VM's other claims.
    /// When nothing has changed, nothing is written.
    pub fn commit(&mut self, record: &Record) -> Result<()> {
        let (path, unsynced) = (self.path.join("record.json"), self.path.join("unsynced"));
        // A start that was killed after its rename has not synced it, and this one must.
        if self.stored.whole() != Some(record) || unsynced.exists() {
            files::private_file()
                .open(&unsynced)
                .cannot_at("write in", &self.path)
                .map_err(state_fix)?;
            ["cids", "vms"]
                .iter()
                .try_for_each(|name| files::sync_folder(&self.registry.root.join(name)))?;
            files::replace_json(&path, record).map_err(state_fix)?;
            self.stored = Stored::Whole(record.clone().into());
            self.folder.sync_all().cannot_at("sync", &self.path)?;
            files::remove(&unsynced)?;
        }
        self.marked()?
            .into_iter()
            .filter(|cid| Some(*cid) != record.cid)
            .try_for_each(|cid| self.release(cid))
    }

    /// Goes back to an earlier record, and to its CID.
    pub fn restore(&mut self, record: &Record) -> Result<()> {
        match record.cid {
            Some(cid) if !self.claim(cid)? => Err(Error::host(format!(
                "another VM has taken CID {cid} meanwhile"
            ))),
            _ => self.commit(record),
        }
    }

    /// Removes the entry: the record first, so that a CID is never free while a record names it.
    pub fn remove(self) -> Result<()> {
        files::remove(&self.path.join("record.json")).map_err(state_fix)?;
        self.folder.sync_all().cannot_at("sync", &self.path)?;
        let recorded = self.stored.whole().and_then(|record| record.cid);
        self.marked()?
            .into_iter()
            .chain(recorded)
            .try_for_each(|cid| self.release(cid))?;
        fs::remove_dir_all(&self.path).cannot_at("remove", &self.path)
    }
}

//! The registry's folders, and all that can be read from them without a lock.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::{Cid, VmId};

use super::format::{self, FORMAT, Stored};
use super::record::Record;
use crate::env::Dirs;
use crate::files;
use crate::vmm_lock::VmmLock;

/// The registry of one state folder.
#[derive(Clone, Debug)]
pub struct Registry {
    pub(super) root: PathBuf,
    pub(super) agent_file: PathBuf,
}

/// Whom the claim on a CID names.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claimant {
    Vm(VmId),
    /// The claim is damaged, and this text is the best name for it. Its CID counts as taken.
    Unknown(String),
}

impl Registry {
    /// Opens the registry, and creates nothing. One of a newer format is refused.
    pub fn open(dirs: &Dirs) -> Result<Self> {
        let registry = Self {
            root: dirs.state.join("registry"),
            agent_file: dirs.agent_cids.clone(),
        };
        registry.check_format()?;
        Ok(registry)
    }

    /// Every VM that has an entry, in order.
    pub fn ids(&self) -> Result<Vec<VmId>> {
        let names = files::names_in(&self.entries_folder())?;
        let mut ids: Vec<_> = names.iter().filter_map(|name| name.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Whether the VM has an entry. A crash may have left that without a record.
    pub fn has(&self, id: VmId) -> bool {
        self.entry_folder(id).exists()
    }

    /// Reads the VM's record.
    pub fn read(&self, id: VmId) -> Result<Stored> {
        format::read(&self.record_path(id), id)
    }

    /// The VM's record, if it has one that can be read. This is for callers that can do without.
    pub fn readable_record(&self, id: VmId) -> Option<Record> {
        self.read(id).ok()?.into_result().ok()?
    }

    /// The VM's lease, which its VMM holds.
    pub fn lease(&self, id: VmId) -> VmmLock {
        VmmLock {
            path: self.entry_folder(id).join("lease"),
            offset: 0,
        }
    }

    /// Whether a VMM holds the VM's lease.
    pub fn is_leased(&self, id: VmId) -> Result<bool> {
        self.lease(id).is_held()
    }

    /// The VM's name and id, as a message gives them.
    pub fn describe(&self, id: VmId) -> String {
        match self.read(id) {
            Ok(Stored::Valid(record)) => format!("{} ({id})", record.name),
            _ => id.to_string(),
        }
    }

    /// The file in which `ssh` remembers the VM's host keys.
    pub fn known_hosts(&self, id: VmId) -> PathBuf {
        self.entry_folder(id).join("known_hosts")
    }

    /// Forgets the SSH host keys of a guest that is about to generate new ones. A failure does not
    /// stop a start: `ssh` will reject the new keys, and name the file to fix.
    pub fn forget_host_keys(&self, id: VmId) {
        let _ = files::remove(&self.known_hosts(id));
    }

    /// Returns whether the registry has been created, and fails if its format is not ours.
    fn check_format(&self) -> Result<bool> {
        let path = self.root.join("format");
        let link = files::if_present(fs::read_link(&path))
            .cannot_at("read", &path)
            .map_err(with_state_fix)?;
        let Some(version) = link else {
            return Ok(false);
        };
        let version = version.to_string_lossy();
        if version != FORMAT.to_string() {
            return Err(format::unknown_format(&self.root, &version));
        }
        Ok(true)
    }

    /// Creates what is absent. The format's link comes last, and shows that the rest is durable.
    pub(super) fn create(&self) -> Result<()> {
        files::private_folder(&self.root.join(""))?;
        files::private_folder(&self.entries_folder())?;
        files::private_folder(&self.claims_folder())?;
        if self.check_format()? {
            return Ok(());
        }
        // These are the registry, the state folder and its parent, which may not be ours to open.
        for folder in self.root.ancestors().take(3) {
            if File::open(folder).is_ok() {
                files::sync_folder(folder)?;
            }
        }
        match symlink(FORMAT.to_string(), self.root.join("format")) {
            // Another start was first, and may have been of another release.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.check_format()?;
                Ok(())
            }
            created => created.cannot_at("create", &self.root),
        }
    }

    /// Who has claimed `cid`, if anyone has.
    pub(super) fn claimant(&self, cid: Cid) -> Result<Option<Claimant>> {
        let path = self.claim_path(cid);
        let target = match fs::read_link(&path) {
            Ok(target) => target.display().to_string(),
            Err(error) => match error.kind() {
                ErrorKind::NotFound => return Ok(None),
                // The claim is not a link.
                ErrorKind::InvalidInput => path.display().to_string(),
                _ => return Err(error).cannot_at("read", &path),
            },
        };
        Ok(Some(match target.parse() {
            Ok(id) => Claimant::Vm(id),
            Err(_) => Claimant::Unknown(target),
        }))
    }

    pub(super) fn entries_folder(&self) -> PathBuf {
        self.root.join("vms")
    }

    pub(super) fn entry_folder(&self, id: VmId) -> PathBuf {
        self.entries_folder().join(id.to_string())
    }

    pub(super) fn record_path(&self, id: VmId) -> PathBuf {
        self.entry_folder(id).join("record.json")
    }

    pub(super) fn index_folder(&self) -> PathBuf {
        self.root.join("paths")
    }

    pub(super) fn claims_folder(&self) -> PathBuf {
        self.root.join("cids")
    }

    pub(super) fn claim_path(&self, cid: Cid) -> PathBuf {
        self.claims_folder().join(cid.to_string())
    }
}

/// Adds the usual fix to an error about the state folder.
pub(super) fn with_state_fix(error: Error) -> Error {
    error.fix(
        "the state folder must be this user's, writable and not full; \
        ODOROBO_STATE_DIR names another",
    )
}

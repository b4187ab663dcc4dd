//! The host's registry: which VM has which CID, and which VMs are running.
//!
//! ```text
//! registry/format                 a link to the format's number
//! registry/cids/<cid>             a link to the VM's id; creating it is the claim
//! registry/vms/<id>/              locked with flock while the VM's entry changes
//!                  record.json
//!                  cid-<cid>      made before a claim and removed after it, so no claim is ever lost track of
//!                  unsynced       exists while a change is not yet durable
//!                  lease          OFD-locked by the running VMM
//! ```
//!
//! Nothing is shared between VMs but the claims, so no change waits for another VM's or reads the whole.

mod agent_file;
mod allocate;
mod entry;
mod record;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

pub use entry::{Entry, Lease};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::{Cid, VmId};
pub use record::{FORMAT, Record, Stored};

use crate::env::Dirs;
use crate::{files, sys};

#[derive(Clone)]
pub struct Registry {
    root: PathBuf,
    agent_file: PathBuf,
}

impl Registry {
    /// Creates nothing, and refuses a registry of a newer format.
    pub fn open(dirs: &Dirs) -> Result<Self> {
        let agent_file = dirs.agent_cids.clone();
        let registry = Self {
            root: dirs.state.join("registry"),
            agent_file,
        };
        registry.exists()?;
        Ok(registry)
    }

    fn exists(&self) -> Result<bool> {
        let path = self.root.join("format");
        match files::if_present(fs::read_link(&path))
            .cannot_at("read", &path)
            .map_err(state_fix)?
        {
            Some(format) if format.as_os_str() != &*FORMAT.to_string() => {
                Err(record::newer(&self.root, &format.to_string_lossy()))
            }
            format => Ok(format.is_some()),
        }
    }

    /// The format's link comes last, and says that the rest is durable.
    fn create(&self) -> Result<()> {
        ["", "vms", "cids"]
            .iter()
            .try_for_each(|name| files::private_folder(&self.root.join(name)))?;
        if self.exists()? {
            return Ok(());
        }
        self.root
            .ancestors()
            .take(3)
            .filter(|folder| File::open(folder).is_ok())
            .try_for_each(files::sync_folder)?;
        match std::os::unix::fs::symlink(FORMAT.to_string(), self.root.join("format")) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.exists().map(drop),
            made => made.cannot_at("create", &self.root),
        }
    }

    fn folder(&self, id: VmId) -> PathBuf {
        self.root.join("vms").join(id.to_string())
    }

    fn claim_path(&self, cid: Cid) -> PathBuf {
        self.root.join("cids").join(cid.to_string())
    }

    /// The SSH host keys remembered for a VM.
    pub fn known_hosts(&self, id: VmId) -> PathBuf {
        self.folder(id).join("known_hosts")
    }

    /// Every VM that has an entry, in order.
    pub fn ids(&self) -> Result<Vec<VmId>> {
        let mut ids: Vec<_> = files::names_in(&self.root.join("vms"))?
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub fn has(&self, id: VmId) -> bool {
        self.folder(id).exists()
    }

    pub fn read(&self, id: VmId) -> Result<Stored> {
        Stored::read(&self.folder(id).join("record.json"), id)
    }

    /// Whether a VMM holds the VM's lease. Asking takes no lock, so it never makes a start fail.
    pub fn is_running(&self, id: VmId) -> Result<bool> {
        let path = self.folder(id).join("lease");
        let held = files::if_present(File::open(&path).and_then(|lease| sys::is_locked(&lease)));
        Ok(held.cannot_at("test", &path)? == Some(true))
    }

    /// What the claim on `cid` names, which is a VM's id unless the claim is damaged.
    fn claimant(&self, cid: Cid) -> Result<Option<String>> {
        let path = self.claim_path(cid);
        match fs::read_link(&path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                Ok(Some(path.display().to_string()))
            }
            target => Ok(files::if_present(target)
                .cannot_at("read", &path)?
                .map(|id| id.display().to_string())),
        }
    }

    /// A VM as a message names it.
    pub fn describe(&self, id: VmId) -> String {
        match self.read(id) {
            Ok(Stored::Whole(record)) => format!("{} ({id})", record.name),
            _ => id.to_string(),
        }
    }
}

fn state_fix(error: Error) -> Error {
    error.fix("the state folder must be this user's, writable and not full; ODOROBO_STATE_DIR names another")
}

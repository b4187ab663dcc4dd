//! Reserves the paths that a VMM will listen on, and clears what an earlier VMM left there.
//!
//! A path is reserved by a lock on one byte of `sockets.lock`, at an offset that is the path's
//! hash. That file is never removed, so no two holders can end up locking different files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use odorobo_model::values::Digest;

use crate::deadline::soon;
use crate::sys::{self, OfdLock, ProcessLock};
use crate::vmm_lock::VmmLock;
use crate::{files, stream};

const LOCK_FILE: &str = "sockets.lock";

/// Spells sockets' paths with the links in their folders followed, so that two spellings of one
/// socket become equal.
#[derive(Default)]
pub(super) struct CanonicalPaths {
    /// Each folder that has been resolved. A VM's sockets usually share one.
    folders: BTreeMap<PathBuf, PathBuf>,
}

impl CanonicalPaths {
    pub fn of(&mut self, socket: &Path) -> PathBuf {
        let (Some(folder), Some(name)) = (socket.parent(), socket.file_name()) else {
            return socket.to_owned();
        };
        let resolve = || folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        self.folders
            .entry(folder.to_owned())
            .or_insert_with(resolve)
            .join(name)
    }
}

/// A set of socket paths, which are ours until the last descriptor of its file is closed.
pub(super) struct Reservation {
    file: File,
    canonical: CanonicalPaths,
}

impl From<Reservation> for OwnedFd {
    fn from(reservation: Reservation) -> Self {
        reservation.file.into()
    }
}

impl Reservation {
    pub fn new(runtime: &Path) -> Result<Self> {
        let path = runtime.join(LOCK_FILE);
        let file = files::open_for_folders_owner(&path).cannot_at("open", &path)?;
        Ok(Self {
            file,
            canonical: CanonicalPaths::default(),
        })
    }

    /// The lock by which the process that keeps this reservation for the VM can be found.
    pub fn process_lock(&mut self, folder: &VmFolder) -> ProcessLock {
        lock_with(folder, &mut self.canonical).process_lock(&self.file)
    }

    /// Returns false if another process has the path. Otherwise the path is ours, and free to bind.
    pub fn take(&mut self, path: &Path) -> Result<bool> {
        let lock = OfdLock::Exclusive(offset_of(&self.canonical.of(path)));
        if !soon(|| sys::try_lock(&self.file, lock).cannot_at("lock", path))? {
            return Ok(false);
        }
        let Some(existing) =
            files::if_present(path.symlink_metadata()).cannot_at("inspect", path)?
        else {
            return Ok(true);
        };
        if !existing.file_type().is_socket() {
            let message = format!(
                "{} is in the way of a socket, and is not one",
                path.display()
            );
            return Err(Error::conflict(message).fix("move it, or choose another path"));
        }
        if !soon(|| has_no_listener(path))? {
            return Ok(false);
        }
        files::remove(path)?;
        Ok(true)
    }
}

/// The reservation of a VM's default API socket. The VMM holds it even if its API listens
/// elsewhere, so this lock stands for the VM's whole runtime folder.
pub(super) fn lock_on(folder: &VmFolder) -> VmmLock {
    lock_with(folder, &mut CanonicalPaths::default())
}

fn lock_with(folder: &VmFolder, canonical: &mut CanonicalPaths) -> VmmLock {
    VmmLock {
        path: folder.runtime().join(LOCK_FILE),
        offset: offset_of(&canonical.of(&folder.api_socket())),
    }
}

fn offset_of(canonical: &Path) -> i64 {
    let hash = Digest::of(canonical.as_os_str().as_bytes());
    // The top two bits are cleared, so that the offset is positive and its end cannot overflow.
    i64::from_be_bytes(hash.prefix()) & (i64::MAX >> 1)
}

fn has_no_listener(socket: &Path) -> Result<bool> {
    let Err(error) = stream::connect_now(socket) else {
        return Ok(false);
    };
    match error.kind() {
        ErrorKind::ConnectionRefused | ErrorKind::NotFound => Ok(true),
        // There is a listener, and its queue is full.
        ErrorKind::WouldBlock => Ok(false),
        _ => Err(error).cannot_at("probe", socket),
    }
}

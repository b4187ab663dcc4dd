//! Reserves the paths that a VMM will listen on, and clears what an earlier one left there.
//!
//! A path is reserved by a lock on one byte of `sockets.lock`, at the path's hash. That file is never
//! removed, so no two holders can end up locking different files.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Digest;

use super::settles;
use crate::sys::OfdLock;
use crate::{files, stream, sys};

/// The path past any links in its folder, so that two spellings of one socket compare equal.
pub fn identity(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder
        .zip(path.file_name())
        .map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}

/// Holds its paths until the last descriptor of it closes.
pub struct Reservation(pub File);

impl Reservation {
    pub fn new(runtime: &Path) -> Result<Self> {
        let path = runtime.join("sockets.lock");
        files::private_file()
            .open(&path)
            .map(Self)
            .cannot_at("open", &path)
    }

    /// False when another VM has the path. Otherwise the path is ours, and free to bind.
    pub fn take(&self, path: &Path) -> Result<bool> {
        let hash = Digest::of(identity(path).as_os_str().as_bytes());
        let byte = OfdLock::Byte(i64::from_be_bytes(hash.prefix()) & (i64::MAX >> 1));
        if !settles(|| sys::try_lock(&self.0, byte).cannot_at("lock", path))? {
            return Ok(false);
        }
        let Some(metadata) =
            files::if_present(path.symlink_metadata()).cannot_at("inspect", path)?
        else {
            return Ok(true);
        };
        if !metadata.file_type().is_socket() {
            let error = Error::host(format!(
                "{} is in the way of a socket, and is not one",
                path.display()
            ));
            return Err(error.fix("move it, or choose another path"));
        }
        let is_stale = || match stream::connect_now(path).map_err(|error| (error.kind(), error)) {
            Err((ErrorKind::ConnectionRefused | ErrorKind::NotFound, _)) => Ok(true),
            Ok(_) | Err((ErrorKind::WouldBlock, _)) => Ok(false),
            Err((_, error)) => Err(error).cannot_at("probe", path),
        };
        if settles(is_stale)? {
            files::remove(path).map(|()| true)
        } else {
            Ok(false)
        }
    }
}

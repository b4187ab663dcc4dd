//! Locks on single bytes of a file.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use libc::{c_int, off_t};
use rustix::process::Pid;

use super::result::checked;

/// An open file description lock on one byte, which may lie past the file's end.
///
/// It belongs to the open file, so it survives `exec` and ends with the last descriptor. Unlike
/// `flock`, it can be tested without being taken.
#[derive(Clone, Copy)]
pub(crate) enum OfdLock {
    /// A shared lock, which needs no write access.
    Shared(off_t),
    /// An exclusive lock.
    Exclusive(off_t),
}

/// A lock of the type `F_RDLCK` or `F_WRLCK` on the whole of a file.
fn whole_file(lock_type: c_int) -> io::Result<libc::flock> {
    let l_type = lock_type.try_into().map_err(io::Error::other)?;
    Ok(libc::flock {
        l_type,
        l_whence: 0,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    })
}

fn one_byte(lock_type: c_int, offset: off_t) -> io::Result<libc::flock> {
    Ok(libc::flock {
        l_start: offset,
        l_len: 1,
        ..whole_file(lock_type)?
    })
}

/// Takes the lock, or returns false if another open file stands in its way.
pub(crate) fn try_lock(file: &File, lock: OfdLock) -> io::Result<bool> {
    let request = match lock {
        OfdLock::Shared(offset) => one_byte(libc::F_RDLCK, offset)?,
        OfdLock::Exclusive(offset) => one_byte(libc::F_WRLCK, offset)?,
    };
    // SAFETY: the descriptor is open while `file` is borrowed, and F_OFD_SETLK reads one `flock`,
    // which outlives the call.
    match checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const request) }) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        Err(error) => Err(error),
    }
}

/// A lock that is held elsewhere and conflicts with `lock`, if there is one.
fn conflict_with(file: &File, mut lock: libc::flock) -> io::Result<Option<libc::flock>> {
    // SAFETY: the descriptor is open while `file` is borrowed, and F_OFD_GETLK reads and writes one
    // `flock`, which outlives the call.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) })?;
    let is_free = c_int::from(lock.l_type) == libc::F_UNLCK;
    Ok((!is_free).then_some(lock))
}

/// Whether another open file has any lock on this one.
pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    Ok(conflict_with(file, whole_file(libc::F_WRLCK)?)?.is_some())
}

/// Whether another open file has an exclusive lock on this one.
pub(crate) fn is_write_locked(file: &File) -> io::Result<bool> {
    Ok(conflict_with(file, whole_file(libc::F_RDLCK)?)?.is_some())
}

/// Whether another open file has any lock on this byte.
pub(crate) fn is_byte_locked(file: &File, offset: off_t) -> io::Result<bool> {
    Ok(conflict_with(file, one_byte(libc::F_WRLCK, offset)?)?.is_some())
}

/// A shared lock on one byte that belongs to a process, and not to an open file. It survives
/// `exec`, no child inherits it, and the kernel tells anyone whose it is.
///
/// The process loses it by closing any descriptor of the file, so it is taken last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessLock {
    pub descriptor: RawFd,
    pub offset: off_t,
}

impl ProcessLock {
    /// Takes the lock for this process.
    pub fn take(self) -> io::Result<()> {
        let request = one_byte(libc::F_RDLCK, self.offset)?;
        // SAFETY: F_SETLK reads one `flock`, which outlives the call.
        checked(unsafe { libc::fcntl(self.descriptor, libc::F_SETLK, &raw const request) })?;
        Ok(())
    }

    /// The process that has such a lock on this byte, if it is one that we can see.
    pub fn holder(file: &File, offset: off_t) -> io::Result<Option<Pid>> {
        let lock = conflict_with(file, one_byte(libc::F_WRLCK, offset)?)?;
        // The kernel gives -1 for an open file's lock, and 0 for a process of another namespace.
        Ok(lock.and_then(|lock| Pid::from_raw(lock.l_pid.max(0))))
    }
}

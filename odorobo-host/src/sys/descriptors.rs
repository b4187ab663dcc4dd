//! Descriptors that are known only by their numbers, and signals that a pipe sends.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use libc::c_int;

use super::result::checked;

/// The command of `fcntl` that chooses the signal for `O_ASYNC`. The `libc` crate lacks it.
const F_SETSIG: c_int = 10;

/// Whether this process has a descriptor of this number.
pub(crate) fn is_open(descriptor: RawFd) -> bool {
    // SAFETY: F_GETFD takes no pointer and changes nothing, whatever the number.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) != -1 }
}

/// The path that an inherited Unix socket is bound to.
pub(crate) fn socket_path(descriptor: RawFd) -> Option<PathBuf> {
    let listener = UnixListener::from(copy_inherited(descriptor).ok()?);
    let address = listener.local_addr().ok()?;
    Some(address.as_pathname()?.to_owned())
}

/// This process's descriptors, but for the standard three and `kept`.
pub(super) fn descriptors_except(kept: &[RawFd]) -> io::Result<Vec<RawFd>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Ok(number) = entry?.file_name().to_string_lossy().parse()
            && number > libc::STDERR_FILENO
            && !kept.contains(&number)
        {
            numbers.push(number);
        }
    }
    Ok(numbers)
}

/// A copy of a descriptor that this process has inherited.
pub fn copy_inherited(descriptor: RawFd) -> io::Result<OwnedFd> {
    if !is_open(descriptor) {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: the descriptor is open. It was inherited, so nothing here owns it or could close it.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()
}

/// Has the kernel send SIGIO to `process` when the pipe's last writer is gone.
pub(crate) fn signal_on_hangup(reader: impl AsFd, process: u32) -> io::Result<()> {
    let process = c_int::try_from(process).map_err(io::Error::other)?;
    for (command, value) in [(libc::F_SETOWN, process), (libc::F_SETFL, libc::O_ASYNC)] {
        // SAFETY: both commands take an integer.
        checked(unsafe { libc::fcntl(reader.as_fd().as_raw_fd(), command, value) })?;
    }
    Ok(())
}

/// Has the kernel send this process SIGCONT when the pipe's last writer is gone.
pub fn continue_on_hangup(reader: impl AsFd) -> io::Result<()> {
    // SAFETY: F_SETSIG takes an integer.
    checked(unsafe { libc::fcntl(reader.as_fd().as_raw_fd(), F_SETSIG, libc::SIGCONT) })?;
    signal_on_hangup(reader, std::process::id())
}

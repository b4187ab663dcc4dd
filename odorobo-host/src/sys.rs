//! The only module with `unsafe`: system calls that rustix does not wrap, and the front end's ELF note.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// An open file description lock. It belongs to the open file, so it survives `exec` and ends with the
/// last descriptor, and unlike `flock` it can be tested without being taken.
#[derive(Clone, Copy)]
pub enum OfdLock {
    /// A shared lock on the whole file, which needs no write access.
    Shared,
    /// An exclusive lock on one byte, which may lie past the file's end.
    Byte(libc::off_t),
}

fn ofd(
    file: &File,
    command: libc::c_int,
    kind: libc::c_int,
    start: libc::off_t,
    len: libc::off_t,
) -> io::Result<bool> {
    let l_type = kind.try_into().map_err(io::Error::other)?;
    let mut lock = libc::flock {
        l_type,
        l_whence: 0,
        l_start: start,
        l_len: len,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open while `file` is borrowed, and both OFD commands read and write
    // one `flock`, which outlives the call.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) })?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}

/// Takes the lock, or returns false when another open file stands in its way.
pub fn try_lock(file: &File, lock: OfdLock) -> io::Result<bool> {
    let taken = match lock {
        OfdLock::Shared => ofd(file, libc::F_OFD_SETLK, libc::F_RDLCK, 0, 0),
        OfdLock::Byte(offset) => ofd(file, libc::F_OFD_SETLK, libc::F_WRLCK, offset, 1),
    };
    taken.or_else(|error| {
        if error.kind() == io::ErrorKind::WouldBlock {
            Ok(false)
        } else {
            Err(error)
        }
    })
}

/// Whether another open file has any lock on this one.
pub fn is_locked(file: &File) -> io::Result<bool> {
    ofd(file, libc::F_OFD_GETLK, libc::F_WRLCK, 0, 0)
}

/// Whether another open file has an exclusive lock on this one.
pub fn is_write_locked(file: &File) -> io::Result<bool> {
    ofd(file, libc::F_OFD_GETLK, libc::F_RDLCK, 0, 0)
}

/// Whether the process was given this descriptor.
pub fn is_open(descriptor: RawFd) -> bool {
    // SAFETY: F_GETFD takes no pointer and changes nothing, whatever the number.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) != -1 }
}

/// The path that an inherited Unix socket is bound to.
pub fn socket_path(descriptor: RawFd) -> Option<PathBuf> {
    if !is_open(descriptor) {
        return None;
    }
    // SAFETY: the descriptor is open, and being inherited, it has no owner here that could close it.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) }
        .try_clone_to_owned()
        .ok()?;
    Some(
        std::os::unix::net::UnixListener::from(socket)
            .local_addr()
            .ok()?
            .as_pathname()?
            .to_owned(),
    )
}

/// Makes a new tap, which lasts until the returned file is closed. Fails if the name is taken.
pub fn create_tap(name: &str) -> io::Result<File> {
    let tun = File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")?;
    // `struct ifreq`: a name of 16 bytes, then a union of 24 that starts with the flags.
    let mut request = [0u8; 40];
    request[..15]
        .iter_mut()
        .zip(name.bytes())
        .for_each(|(slot, byte)| *slot = byte);
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR | libc::IFF_TUN_EXCL;
    request[16..18].copy_from_slice(
        &u16::try_from(flags)
            .map_err(io::Error::other)?
            .to_ne_bytes(),
    );
    // SAFETY: TUNSETIFF copies one `ifreq` in and out, and `request` is that large.
    checked(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) })?;
    Ok(tun)
}

/// Lets a tap outlive its file, for this user to open.
pub fn persist_tap(tap: &File) -> io::Result<()> {
    let owner = libc::c_ulong::from(rustix::process::geteuid().as_raw());
    for (request, value) in [(libc::TUNSETOWNER, owner), (libc::TUNSETPERSIST, 1)] {
        // SAFETY: both requests take their argument by value.
        checked(unsafe { libc::ioctl(tap.as_raw_fd(), request, value) })?;
    }
    Ok(())
}

/// Has the kernel send SIGIO to `process` when the pipe's last writer is gone.
pub fn signal_on_hangup(reader: impl AsFd, process: u32) -> io::Result<()> {
    let process = libc::c_int::try_from(process).map_err(io::Error::other)?;
    for (command, value) in [(libc::F_SETOWN, process), (libc::F_SETFL, libc::O_ASYNC)] {
        // SAFETY: both commands take an integer.
        checked(unsafe { libc::fcntl(reader.as_fd().as_raw_fd(), command, value) })?;
    }
    Ok(())
}

/// Has the program start in a session of its own, where no terminal's signals reach it.
pub fn in_new_session(command: &mut Command) -> &mut Command {
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// Runs `work` in a copy of this process, which then ends. Refuses when the process has other threads.
pub fn in_child_process(work: impl FnOnce()) -> io::Result<()> {
    // The number of threads is the eighteenth field after the program's name.
    let status = std::fs::read("/proc/self/stat")?;
    let after_name = status
        .rsplit(|&byte| byte == b')')
        .next()
        .unwrap_or_default();
    if String::from_utf8_lossy(after_name)
        .split_whitespace()
        .nth(17)
        != Some("1")
    {
        return Err(io::Error::other("the process already has several threads"));
    }
    // SAFETY: with one thread, no lock is held by a thread that the child lacks, so it may run any code.
    if checked(unsafe { libc::fork() })? == 0 {
        work();
        // SAFETY: `_exit` has no preconditions. It keeps the child from running the parent's exit handlers.
        unsafe { libc::_exit(0) }
    }
    Ok(())
}

/// An ELF note, laid out as the linker expects it.
#[repr(C, align(4))]
pub struct Note {
    header: [u32; 3],
    name: [u8; 20],
}

/// Marks a program as a front end. Linkers put notes within a program's first page.
pub const FRONT_END_NOTE: Note = Note {
    header: [20, 0, 0x0d0],
    name: *b"odorobo-front-end/1\0",
};

impl Note {
    pub fn is_in(&self, first_page: &[u8]) -> bool {
        first_page.starts_with(b"\x7fELF")
            && first_page
                .windows(self.name.len())
                .any(|window| window == self.name)
    }
}

/// Puts [`FRONT_END_NOTE`] in the program that calls this.
#[doc(hidden)]
#[macro_export]
macro_rules! mark_as_front_end {
    () => {
        // SAFETY: a note section is plain data that nothing runs, and `Note` is well formed.
        #[unsafe(link_section = ".note.odorobo")]
        #[used]
        static FRONT_END_NOTE: $crate::sys::Note = $crate::sys::FRONT_END_NOTE;
    };
}

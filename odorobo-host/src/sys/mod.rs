//! The only module with `unsafe`: system calls that rustix does not wrap, and the front end's ELF
//! note.
#![allow(unsafe_code)]

mod companion;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use libc::{c_int, off_t};
use rustix::process::{Pid, Signal};

pub use companion::{Companion, Kinship, continue_on_hangup, copy_inherited};

/// Turns the -1 of a failed system call into its error.
fn checked(result: c_int) -> io::Result<c_int> {
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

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

/// Another's lock that would keep us from taking this one.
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

/// Maps the pages behind `bytes` in one call, where reading them would take a page fault for each.
/// This only saves time, so it is no fault if the kernel is too old to do it.
pub(crate) fn map_for_reading(bytes: &[u8]) {
    let offset_in_page = bytes.as_ptr().addr() % rustix::param::page_size();
    let page = bytes
        .as_ptr()
        .wrapping_sub(offset_in_page)
        .cast_mut()
        .cast();
    // SAFETY: MADV_POPULATE_READ changes neither the content nor the protection of any memory, and
    // every page in the range holds a part of `bytes`.
    unsafe { libc::madvise(page, offset_in_page + bytes.len(), libc::MADV_POPULATE_READ) };
}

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

/// Makes a new tap, which lasts until the returned file is closed. Fails if the name is taken.
pub(crate) fn create_tap(name: &str) -> io::Result<File> {
    let tun = File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")?;
    // `struct ifreq` is a name of 16 bytes with its NUL, then a union of 24 that starts with the
    // flags.
    let mut request = [0u8; 40];
    for (slot, byte) in request[..15].iter_mut().zip(name.bytes()) {
        *slot = byte;
    }
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR | libc::IFF_TUN_EXCL;
    let flags = u16::try_from(flags).map_err(io::Error::other)?;
    request[16..18].copy_from_slice(&flags.to_ne_bytes());
    // SAFETY: TUNSETIFF copies one `ifreq` in and out, and `request` is that large.
    checked(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) })?;
    Ok(tun)
}

/// Lets a tap outlive its file, and lets this user open it.
pub(crate) fn persist_tap(tap: &File) -> io::Result<()> {
    let owner = libc::c_ulong::from(rustix::process::geteuid().as_raw());
    for (request, value) in [(libc::TUNSETOWNER, owner), (libc::TUNSETPERSIST, 1)] {
        // SAFETY: both requests take their argument by value.
        checked(unsafe { libc::ioctl(tap.as_raw_fd(), request, value) })?;
    }
    Ok(())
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

/// Has the program start in a session of its own, where no terminal's signals reach it.
pub fn in_new_session(command: &mut Command) -> &mut Command {
    let leave_session = || {
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: between fork and exec the closure makes one system call. It neither allocates nor
    // locks.
    unsafe { command.pre_exec(leave_session) }
}

/// Has the kernel send the program SIGTERM when the thread that starts it ends, however it ends.
pub fn ending_with_this_thread(command: &mut Command) -> &mut Command {
    let ask_for_signal = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
        Ok(())
    };
    // SAFETY: between fork and exec the closure makes one system call. It neither allocates nor
    // locks.
    unsafe { command.pre_exec(ask_for_signal) }
}

/// This process's descriptors, but for the standard three and `kept`.
fn descriptors_except(kept: &[RawFd]) -> io::Result<Vec<RawFd>> {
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

/// Keeps the program from inheriting what our own caller has left open, but for the standard three
/// and `kept`. A program that outlives us would otherwise hold the caller's locks and pipes.
pub(crate) fn without_callers_descriptors(command: &mut Command, kept: &[RawFd]) -> io::Result<()> {
    let numbers = descriptors_except(kept)?;
    let set_close_on_exec = move || {
        for &number in &numbers {
            // SAFETY: F_SETFD takes an integer, and changes only the flags of that descriptor. It
            // fails for one that has been closed since, which is as good.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor
    // locks.
    unsafe { command.pre_exec(set_close_on_exec) };
    Ok(())
}

/// Has the program inherit these descriptors under their present numbers, and take these locks. It
/// must be started while the descriptors are open.
///
/// They stay close-on-exec in this process, so no program that another thread starts gets them.
pub(crate) fn pass_on<'a>(
    command: &mut Command,
    descriptors: impl IntoIterator<Item = &'a OwnedFd>,
    locks: &[ProcessLock],
) {
    let numbers: Vec<RawFd> = descriptors.into_iter().map(AsRawFd::as_raw_fd).collect();
    let locks = locks.to_vec();
    let hand_over = move || {
        for &number in &numbers {
            // SAFETY: F_SETFD takes an integer, and changes only the flags of that descriptor.
            checked(unsafe { libc::fcntl(number, libc::F_SETFD, 0) })?;
        }
        locks.iter().try_for_each(|lock| lock.take())
    };
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor
    // locks memory.
    unsafe { command.pre_exec(hand_over) };
}

/// Runs `work` in a copy of this process, which then ends. Refuses if the process has other
/// threads.
pub(crate) fn in_child_process(work: impl FnOnce()) -> io::Result<()> {
    if !has_one_thread()? {
        return Err(io::Error::other("the process already has several threads"));
    }
    // SAFETY: with one thread, no lock is held by a thread that the child lacks, so it may run any
    // code.
    let is_child = checked(unsafe { libc::fork() })? == 0;
    if is_child {
        work();
        // SAFETY: `_exit` has no preconditions. It keeps the child from running the parent's exit
        // handlers.
        unsafe { libc::_exit(0) }
    }
    Ok(())
}

fn has_one_thread() -> io::Result<bool> {
    // The number of threads is the eighteenth field after the program's name, which is in brackets.
    let status = std::fs::read("/proc/self/stat")?;
    let after_name = status
        .rsplit(|&byte| byte == b')')
        .next()
        .unwrap_or_default();
    let fields = String::from_utf8_lossy(after_name);
    Ok(fields.split_whitespace().nth(17) == Some("1"))
}

/// An ELF note with a name and no content, laid out as the linker expects it.
#[repr(C, align(4))]
pub struct Note {
    name_size: u32,
    content_size: u32,
    note_type: u32,
    name: [u8; 20],
}

/// The note that marks a program as a front end, so that another does not take it for the VMM.
pub const FRONT_END_NOTE: Note = Note {
    name_size: 20,
    content_size: 0,
    note_type: 0x0d0,
    name: *b"odorobo-front-end/1\0",
};

impl Note {
    /// Whether the program that starts with these bytes has the note. Linkers put notes within a
    /// program's first page.
    pub fn is_in(&self, first_page: &[u8]) -> bool {
        let mut windows = first_page.windows(self.name.len());
        first_page.starts_with(b"\x7fELF") && windows.any(|window| window == self.name)
    }
}

/// Puts [`FRONT_END_NOTE`] in the program that calls this.
#[macro_export]
macro_rules! mark_as_front_end {
    () => {
        // SAFETY: a note section is plain data that nothing runs, and `Note` is well formed.
        #[unsafe(link_section = ".note.odorobo")]
        #[used]
        static FRONT_END_NOTE: $crate::sys::Note = $crate::sys::FRONT_END_NOTE;
    };
}

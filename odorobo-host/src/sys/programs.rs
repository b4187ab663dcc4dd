//! What a new process does between fork and exec.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Weak;

use rustix::process::{Resource, Rlimit, Signal};

use super::descriptors::descriptors_except;
use super::locks::ProcessLock;
use super::result::checked;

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

/// Starts the program as an orphan in a session of its own, so that it survives when this process
/// and its descendants are killed. The child that `spawn` returns exits at once.
pub fn as_orphan(command: &mut Command) -> &mut Command {
    let fork_again = || {
        // SAFETY: this process has just been forked, so it has one thread. Its child goes on to exec.
        if checked(unsafe { libc::fork() })? != 0 {
            // SAFETY: `_exit` runs nothing of this process's.
            unsafe { libc::_exit(0) };
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor
    // locks.
    unsafe { command.pre_exec(fork_again) };
    in_new_session(command)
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

/// Has the program's writes fail where they would make a file larger than `bytes`.
pub(crate) fn with_file_size_limit(command: &mut Command, bytes: u64) {
    let set_limit = move || {
        let limit = Rlimit {
            current: Some(bytes),
            maximum: Some(bytes),
        };
        rustix::process::setrlimit(Resource::Fsize, limit)?;
        // SAFETY: no handler is installed. The signal would otherwise end the program at the limit.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor
    // locks.
    unsafe { command.pre_exec(set_limit) };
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

/// Has the start of the program fail with `ECANCELED` once `value` has been dropped.
///
/// The kernel copies a process's descriptors before its memory. So if the child finds the value
/// alive, it also has every descriptor that is closed only after the value is dropped.
pub(crate) fn only_while_alive(command: &mut Command, value: Weak<OwnedFd>) {
    let check = move || {
        if value.strong_count() == 0 {
            return Err(io::Error::from_raw_os_error(libc::ECANCELED));
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure reads one counter. It neither allocates nor locks.
    unsafe { command.pre_exec(check) };
}

/// Has the program inherit these descriptors under their present numbers. It must be started while
/// they are open.
pub fn inheriting(command: &mut Command, descriptors: &[OwnedFd]) {
    pass_on(command, descriptors, &[]);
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

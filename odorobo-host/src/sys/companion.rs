//! Starts a second program together with a command's own, and has it watch that one.
//!
//! The process that would run the command forks once more. One half becomes the companion, which is
//! this very program with other arguments. The other half waits until the companion is ready, and
//! then runs the command. So the companion misses nothing that the command does.

use std::ffi::{CStr, CString};
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::c_char;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::descriptors::descriptors_except;
use super::result::checked;

/// The file may have been replaced by an upgrade since this process began.
const THIS_PROGRAM: &CStr = c"/proc/self/exe";

/// If the companion is not ready within this time, the command runs anyway.
const TIME_TO_GET_READY: Timespec = Timespec {
    tv_sec: 10,
    tv_nsec: 0,
};

/// How the two processes are related.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kinship {
    /// The companion is the parent, and so learns how the command has ended. It is the process that
    /// the caller sees as its child.
    Parent,
    /// The companion is a child, and the command runs in the process that the caller expects.
    Child,
}

/// A program to start beside a command.
///
/// Its standard input is a pidfd of the command's process. It closes its standard output once it is
/// ready. It has a session of its own.
pub struct Companion {
    /// How it is related to the command.
    pub kinship: Kinship,
    /// Its name, and its two arguments.
    pub arguments: [CString; 3],
    /// The descriptors that it inherits, beside the standard three. They must be open until the
    /// command has started.
    pub descriptors: Vec<RawFd>,
    /// Its standard error.
    pub stderr: OwnedFd,
    /// The pid of the command's process is written here, as four bytes in native byte order.
    pub pid_report: PipeWriter,
}

impl Companion {
    /// Makes `command` start this companion. `pre_exec` steps that were added before this call run
    /// before the fork, and so affect both processes. Steps that are added later affect only the
    /// command.
    pub fn start_with(self, command: &mut Command) -> io::Result<()> {
        let unwanted = descriptors_except(&self.descriptors)?;
        let split = move || self.split(&unwanted);
        // SAFETY: between fork and exec the closure only makes system calls. It neither allocates
        // nor locks.
        unsafe { command.pre_exec(split) };
        Ok(())
    }

    /// Forks. This returns normally in the command's process, and only with an error in the
    /// companion's.
    fn split(&self, unwanted: &[RawFd]) -> io::Result<()> {
        let (is_ready, get_ready) = pipe_with(PipeFlags::CLOEXEC)?;
        let own_pid = process::getpid();
        // SAFETY: both processes only make system calls until they run another program.
        let child = Pid::from_raw(checked(unsafe { libc::fork() })?);
        match (self.kinship, child) {
            (Kinship::Parent, Some(command)) => {
                let error = self.become_companion(command, &get_ready, unwanted);
                // It has not run yet, because it still waits for us.
                let _ = process::kill_process(command, Signal::KILL);
                Err(error)
            }
            (Kinship::Child, None) => {
                let _ = process::setsid();
                let _ = self.become_companion(own_pid, &get_ready, unwanted);
                // SAFETY: `_exit` has no preconditions. The command runs without a companion.
                unsafe { libc::_exit(1) }
            }
            (Kinship::Parent, None) | (Kinship::Child, Some(_)) => {
                let pid = process::getpid().as_raw_nonzero().get();
                rustix::io::write(&self.pid_report, &pid.to_ne_bytes())?;
                drop(get_ready);
                let mut closed = [PollFd::new(&is_ready, PollFlags::IN)];
                let _ = poll(&mut closed, Some(&TIME_TO_GET_READY));
                Ok(())
            }
        }
    }

    fn become_companion(&self, command: Pid, ready: &OwnedFd, unwanted: &[RawFd]) -> io::Error {
        if let Err(error) = self.arrange_descriptors(command, ready, unwanted) {
            return error;
        }
        let [name, first, second] = &self.arguments;
        let arguments: [*const c_char; 4] = [
            name.as_ptr(),
            first.as_ptr(),
            second.as_ptr(),
            std::ptr::null(),
        ];
        // SAFETY: the path and each argument end with a NUL, and the list ends with a null pointer.
        unsafe { libc::execv(THIS_PROGRAM.as_ptr(), arguments.as_ptr()) };
        io::Error::last_os_error()
    }

    fn arrange_descriptors(
        &self,
        command: Pid,
        ready: &OwnedFd,
        unwanted: &[RawFd],
    ) -> io::Result<()> {
        let pidfd = process::pidfd_open(command, PidfdFlags::empty())?;
        let standard = [pidfd.as_fd(), ready.as_fd(), self.stderr.as_fd()];
        for (number, descriptor) in (0..).zip(standard) {
            // SAFETY: this replaces one of the standard three, which nothing here owns.
            checked(unsafe { libc::dup2(descriptor.as_raw_fd(), number) })?;
        }
        for (numbers, flags) in [(unwanted, libc::FD_CLOEXEC), (&self.descriptors, 0)] {
            for &number in numbers {
                // SAFETY: F_SETFD takes an integer, and changes only the flags of that descriptor.
                // It fails for one that has been closed since, which is as good.
                unsafe { libc::fcntl(number, libc::F_SETFD, flags) };
            }
        }
        Ok(())
    }
}

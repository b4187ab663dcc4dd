//! A VMM's process, by a handle that cannot come to mean another process.

use std::os::fd::OwnedFd;

use odorobo_host::stream;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::handle::Machine;

pub struct VmmProcess {
    pidfd: OwnedFd,
}

impl VmmProcess {
    /// The process that listens on the VM's API socket. It need not be answering.
    pub fn of(machine: &Machine) -> Option<Self> {
        let launched = &machine.record.launched;
        // A socket that the VMM has inherited was made by another process, which is not ours to
        // end.
        let api_flag = launched.stock_flags().unwrap_or_default().api_socket;
        if api_flag.is_some_and(|api| api.descriptor.is_some()) {
            return None;
        }
        let stream = stream::connect_now(launched.sockets.api.as_ref()?).ok()?;
        let pid = socket_peercred(&stream).ok()?.pid;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        Some(Self { pidfd })
    }

    pub fn ends_within(&self, seconds: i64) -> bool {
        let timeout = Timespec {
            tv_sec: seconds,
            tv_nsec: 0,
        };
        poll(
            &mut [PollFd::new(&self.pidfd, PollFlags::IN)],
            Some(&timeout),
        ) == Ok(1)
    }

    /// Sends SIGTERM, which lets the VMM flush what it has cached of its disks. SIGKILL follows if
    /// that does not end it.
    pub fn end(&self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if pidfd_send_signal(&self.pidfd, signal).is_err() || self.ends_within(3) {
                return;
            }
        }
    }
}

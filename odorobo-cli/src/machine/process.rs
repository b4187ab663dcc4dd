//! Signals and waits for a VMM's processes. It uses pidfds, so a reused process id cannot be
//! mistaken for the VMM.
//!
//! The processes are found by the lock that they hold, so the VMM's API and sockets are not needed.

use std::os::fd::OwnedFd;

use odorobo_host::deadline::Deadline;
use odorobo_host::resources::presence;
use odorobo_model::diagnostic::Result;
use rustix::process::{Signal, pidfd_send_signal};

use super::handle::Machine;
use crate::wakeups::Wakeups;

/// A VMM, with any wrapper that has started it and waits for it.
pub struct VmmProcesses {
    pidfds: Vec<OwnedFd>,
}

impl VmmProcesses {
    /// The process that was started as the VMM, or else the VMMs that have inherited its lock.
    /// Waiting for these is enough to know that the VM has ended.
    pub fn to_wait_for(machine: &Machine) -> Result<Option<Self>> {
        let Some(lock) = presence::vmm_lock(&machine.registry, &machine.record)? else {
            return Ok(None);
        };
        Ok(match lock.process() {
            Some(process) => Self::unless_empty(vec![process]),
            None => Self::unless_empty(lock.heirs()),
        })
    }

    /// All of the VM's processes that can be found.
    pub fn all_of(machine: &Machine) -> Result<Option<Self>> {
        let Some(lock) = presence::vmm_lock(&machine.registry, &machine.record)? else {
            return Ok(None);
        };
        let mut pidfds = lock.heirs();
        if let Some(process) = lock.process() {
            pidfds.push(process);
        }
        Ok(Self::unless_empty(pidfds))
    }

    fn unless_empty(pidfds: Vec<OwnedFd>) -> Option<Self> {
        (!pidfds.is_empty()).then_some(Self { pidfds })
    }

    /// Waits for the processes to end, at most this long for each, and returns whether they all
    /// have.
    pub fn wait_for_end(&self, seconds: u64) -> bool {
        self.pidfds.iter().all(|pidfd| ends_within(pidfd, seconds))
    }

    /// Sends SIGKILL, so that the VMM writes nothing more to its disks.
    pub fn kill(&self) {
        for pidfd in &self.pidfds {
            // A process that has ended already cannot be signalled.
            let _ = pidfd_send_signal(pidfd, Signal::KILL);
        }
    }

    /// Sends SIGTERM, which lets the VMM flush what it has cached of its disks. SIGKILL follows if
    /// that does not end it.
    pub fn terminate(&self) {
        for pidfd in &self.pidfds {
            for signal in [Signal::TERM, Signal::KILL] {
                if pidfd_send_signal(pidfd, signal).is_err() || ends_within(pidfd, 3) {
                    break;
                }
            }
        }
    }
}

fn ends_within(pidfd: &OwnedFd, seconds: u64) -> bool {
    let deadline = Deadline::in_seconds(seconds);
    // A signal to this process ends a sleep early.
    loop {
        let mut wakeups = Wakeups::default();
        wakeups.on_input(pidfd);
        wakeups.at(Some(deadline));
        if wakeups.sleep().has(pidfd) {
            return true;
        }
        if deadline.has_passed() {
            return false;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};
    use std::sync::Arc;
    use std::thread;
    use std::time::Duration;

    use rustix::process::{Pid, PidfdFlags, kill_process, pidfd_open};

    use super::*;

    #[test]
    fn a_signal_does_not_cut_the_wait_for_a_process_short() {
        signal_hook::flag::register(Signal::USR1.as_raw(), Arc::default()).unwrap();
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).unwrap();
        let input = child.stdin.take();

        // Linux gives a signal to the thread whose id it was sent to, if that thread can take it.
        let waiter = rustix::thread::gettid();
        let signaller = thread::spawn(move || {
            for _ in 0..20 {
                kill_process(waiter, Signal::USR1).unwrap();
                thread::sleep(Duration::from_millis(2));
            }
            // `cat` ends with its input.
            drop(input);
        });
        let has_ended = ends_within(&pidfd, 600);
        signaller.join().unwrap();
        child.wait().unwrap();
        assert!(has_ended);
    }
}

//! A VMM that this process has started in the background, together with its monitor.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use odorobo_ext::{Launch, internal};
use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Context, Result};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::monitor::{self, Style};
use crate::vmm_program::VmmProgram;
use crate::wakeups::Wakeups;

/// A shell adds this to the number of the signal that has ended a program, and so does the monitor.
const SIGNAL_BASE: i32 = 128;

pub struct Spawned {
    /// The VMM, or the monitor where that is the VMM's parent.
    child: Child,
    is_vmm_our_child: bool,
    /// A pidfd of the VMM, unless that has ended at once.
    vmm: Option<OwnedFd>,
}

impl Spawned {
    /// Runs `command`, which is that of `vmm`, in a session of its own.
    pub fn new(
        launch: &Launch,
        vmm: &VmmProgram,
        mut command: Command,
        style: Style,
    ) -> Result<Self> {
        let attached = monitor::attach(&mut command, internal::vm_of(launch), style)
            .cannot("start the monitor")?;
        let mut command = launch.command(command).map_err(internal::error_of)?;
        attached.complete(&mut command);
        let child = command.spawn().map_err(|error| vmm.cannot_run(error))?;
        // The command holds the writing end of the pipe that the VMM's pid is read from.
        drop(command);
        let pid = attached.into_vmm_pid();
        Ok(Self {
            is_vmm_our_child: pid == Some(Pid::from_child(&child)),
            child,
            vmm: pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()),
        })
    }

    pub fn has_ended(&self) -> bool {
        let Some(vmm) = &self.vmm else {
            return true;
        };
        let mut wakeups = Wakeups::default();
        wakeups.on_input(vmm);
        wakeups.at(Some(Deadline::in_seconds(0)));
        wakeups.sleep().has(vmm)
    }

    /// Kills the VMM if it still runs, and returns its exit status if that is known.
    pub fn end(&mut self) -> Option<ExitStatus> {
        if let Some(vmm) = &self.vmm {
            let _ = pidfd_send_signal(vmm, Signal::KILL);
        }
        let status = self.child.wait().ok()?;
        if self.is_vmm_our_child {
            return Some(status);
        }
        match status.code()? {
            code if code > SIGNAL_BASE => Some(ExitStatus::from_raw(code - SIGNAL_BASE)),
            _ => Some(status),
        }
    }
}

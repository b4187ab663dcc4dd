//! `boot.start: false`: creates the VM through the API, since no flag creates one without booting it.

use std::time::Duration;

use odorobo_model::diagnostic::{Context, Error, Result};
use rustix::process::{self, Pid, Signal};

use super::Launch;
use crate::api::{Api, ApiError};
use crate::report::Report as _;
use crate::stream::Deadline;
use crate::sys;

impl Launch {
    /// Sends `vm.create` once the VMM listens, if the VM is one that does not boot.
    pub fn create_vm(&self, mut vmm_lives: impl FnMut() -> bool) -> Result<()> {
        let Some((config, socket)) = self
            .to_create
            .as_ref()
            .zip(self.record.sockets.api.as_ref())
        else {
            return Ok(());
        };
        let api = Api {
            socket,
            deadline: Deadline::after(Duration::from_secs(60)),
        };
        loop {
            match api.put("vm.create", Some(config)) {
                Err(ApiError::Down) if !vmm_lives() => {
                    return Err(Error::host("the VMM ended before the VM was created"));
                }
                Err(ApiError::Down) if api.deadline.pause(5) => {}
                Err(ApiError::Refused { reason, .. }) => {
                    return Err(Error::host(format!(
                        "the VMM rejected the VM's configuration: {reason}"
                    )));
                }
                outcome => return outcome.cannot("create the VM"),
            }
        }
    }

    /// For a process that is about to become the VMM: leaves `create_vm` to a short-lived child.
    /// If that fails, the child says why, undoes the start, and kills the VMM, whose exit must not look clean.
    pub fn create_vm_later(self) -> Result<Self> {
        if self.to_create.is_none() {
            return Ok(self);
        }
        let vmm = process::getpid();
        let vmm_lives = || process::getppid() == Some::<Pid>(vmm);
        let forked = sys::in_child_process(|| {
            if let Err(error) = self.create_vm(vmm_lives) {
                error.report();
                self.undo();
                if vmm_lives() {
                    let _ = process::kill_process(vmm, Signal::KILL);
                }
            }
        });
        forked
            .cannot("start the process that creates the VM")
            .inspect_err(|_| self.undo())?;
        Ok(self)
    }
}

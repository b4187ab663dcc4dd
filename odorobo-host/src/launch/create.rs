//! `boot.start: false`: creates the VM through the API, since no flag creates one without booting
//! it.

use odorobo_model::diagnostic::{Context, Diagnostic, Error, ErrorKind, Result};
use rustix::process::{self, Signal};

use super::prepared::PreparedVm;
use crate::api::{Api, ApiError};
use crate::deadline::Deadline;
use crate::sys;

impl PreparedVm {
    /// Sends `vm.create` once the VMM listens. For any other mode than `Create` it does nothing.
    pub fn create_vm(&self, mut vmm_lives: impl FnMut() -> bool) -> Result<()> {
        let (Some(config), Some(socket)) =
            (&self.config_to_create, &self.record.launched.sockets.api)
        else {
            return Ok(());
        };
        let api = Api {
            socket,
            deadline: Deadline::in_seconds(60),
        };
        loop {
            let Err(error) = api.create(config) else {
                return Ok(());
            };
            if let ApiError::Refused { reason, .. } = &error {
                let message = format!("the VMM rejected the VM's configuration: {reason}");
                return Err(Error::vmm(message).caused_by(error));
            }
            if matches!(error, ApiError::Down) {
                if !vmm_lives() {
                    return Err(Error::vmm("the VMM ended before the VM was created"));
                }
                if api.deadline.pause_ms(5) {
                    continue;
                }
            }
            return Err(error)
                .cannot("create the VM")
                .map_err(|error| error.with_kind(ErrorKind::Vmm));
        }
    }

    /// Leaves [`create_vm`](Self::create_vm) to a short-lived child, for a process that is about
    /// to become the VMM. The process must have one thread.
    ///
    /// The child has no caller to return to. If it fails, it gives its diagnostics to `report`,
    /// undoes the start, and kills the VMM, whose exit must not look clean.
    pub fn create_vm_in_child(&self, report: fn(&[Diagnostic])) -> Result<()> {
        if self.config_to_create.is_none() {
            return Ok(());
        }
        let vmm = process::getpid();
        let vmm_lives = || process::getppid() == Some(vmm);
        let forked = sys::in_child_process(|| {
            let Err(error) = self.create_vm(vmm_lives) else {
                return;
            };
            report(&error.into_diagnostics());
            let mut not_undone = Vec::new();
            self.undo(&mut not_undone);
            report(&not_undone);
            if vmm_lives() {
                let _ = process::kill_process(vmm, Signal::KILL);
            }
        });
        forked.cannot("start the process that creates the VM")
    }
}

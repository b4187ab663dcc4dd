//! What every live change works on, and how far one has come.

use odorobo_host::api::Api;
use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::launch::PlannedLaunch;
use odorobo_host::registry::Record;
use odorobo_model::config::VmInfo;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};

use crate::machine::Machine;
use crate::ops::apply::observe::{API_SECONDS, LockedVm};

/// A VM that is being changed, with the plan of its manifest.
pub struct LiveVm<'a, 'registry> {
    pub locked: &'a mut LockedVm<'registry>,
    pub planned: &'a PlannedLaunch,
    pub env: &'a Environment,
    pub may_unplug: bool,
    pub warnings: &'a mut Vec<Diagnostic>,
}

/// The state of a change that has been begun, with a description for the user.
pub enum Status {
    Done(String),
    /// The guest may yet do its part.
    Waiting(String),
}

impl LiveVm<'_, '_> {
    pub fn machine(&self) -> &Machine {
        &self.locked.machine
    }

    pub fn record(&self) -> &Record {
        &self.locked.machine.record
    }

    /// What the VMM last reported.
    pub fn info(&self) -> Result<&VmInfo> {
        let info = self.locked.vmm.info();
        info.ok_or_else(|| {
            Error::not_found("the VM is not running").fix("start it, and `apply --live` again")
        })
    }

    pub fn api(&self) -> Result<Api<'_>> {
        self.machine().api(Deadline::in_seconds(API_SECONDS))
    }

    /// Fails while the guest still has an earlier device with this id.
    pub fn check_id_is_free(&self, id: &str) -> Result<()> {
        if self.info()?.is_ejecting(id) {
            return Err(
                Error::guest("the guest has not ejected the earlier device with this id")
                    .fix("`apply --live` again once it has, or after a reboot"),
            );
        }
        Ok(())
    }
}

pub fn no_free_slot() -> Error {
    Error::conflict("the VM has no free PCI slot").fix("unplug another device first")
}

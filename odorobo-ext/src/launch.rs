//! A VM that has all it needs from the host, and waits for its VMM.

use std::path::Path;
use std::process::Command;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, PlannedLaunch, PreparedVm};
use odorobo_model::diagnostic::{self as model, Context};

use crate::diagnostic::Diagnostic;
use crate::error::Error;

/// A VM that is ready for its VMM. It holds the VM's lease, and so its CID, with its seed, its
/// sockets' paths and its taps.
///
/// Start the VMM with [`command`](Self::command), and call [`keep`](Self::keep) once the VM is up.
///
/// **Dropping a launch undoes it.** The host and its registry are then as they were before, except
/// that a disk which was created or grown stays. Dropping it never ends a VMM: if that still runs,
/// the launch is kept instead. So after a failed start, end the VMM first.
#[derive(Debug)]
#[must_use = "a launch is undone when it is dropped"]
pub struct Launch {
    pub(crate) vm: PreparedVm,
    /// Whether it has been kept or undone, so that dropping it has nothing left to decide.
    pub(crate) is_settled: bool,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Launch {
    /// Checks the host, and takes from it what the plan needs.
    pub(crate) fn acquire(
        planned: PlannedLaunch,
        env: &Environment,
        warnings: &mut Vec<model::Diagnostic>,
    ) -> model::Result<Self> {
        Ok(Self {
            vm: acquire_vm(planned, env, warnings)?,
            is_settled: false,
            warnings: Vec::new(),
        })
    }

    /// Completes `vmm`, the command for stock Cloud Hypervisor, with this launch's arguments and
    /// descriptors. Its standard streams and its environment stay the caller's to set.
    ///
    /// The child inherits no other descriptor, unless a flag names one, and no other child inherits
    /// these. Spawn the command once, while the launch exists. Afterwards it fails with `ECANCELED`.
    ///
    /// # Errors
    ///
    /// When `/proc` cannot be read.
    pub fn command(&self, mut vmm: Command) -> Result<Command, Error> {
        let completed = self.vm.complete_for_child(&mut vmm);
        completed
            .cannot("list this process's descriptors")
            .map_err(Error::new)?;
        Ok(vmm)
    }

    /// The `VmConfig` JSON to send to the VMM with `vm.create`.
    ///
    /// It is `None` if the VMM comes by its VM in another way: from its arguments, from a snapshot
    /// or from a migration.
    pub fn vm_config(&self) -> Option<String> {
        let config = self.vm.config_to_create.as_ref()?;
        Some(config.to_json().json.to_string())
    }

    /// The socket on which the VMM will serve its API. It is `None` only if a flag passes a socket
    /// that has no path.
    pub fn api_socket(&self) -> Option<&Path> {
        self.vm.record.launched.sockets.api.as_deref()
    }

    /// The socket through which the host reaches the guest's vsock ports, if the VM has vsock.
    pub fn vsock_socket(&self) -> Option<&Path> {
        self.vm.record.launched.sockets.vsock.as_deref()
    }

    /// The guest's CID, if the manifest has `vsock`.
    pub fn cid(&self) -> Option<u32> {
        let record = &self.vm.record;
        // A VM keeps its CID in the registry even after `vsock` is removed from its manifest.
        match record.launched.manifest.desired.vsock {
            Some(_) => u32::try_from(u64::from(record.cid?)).ok(),
            None => None,
        }
    }

    /// What preparing has found or done that the operator should know of, such as a new disk.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Says that the start has succeeded, and closes this process's copies of the descriptors.
    ///
    /// The VM then counts as running until its VMM ends, even if this process ends first. It keeps
    /// its CID until [`Host::remove`](crate::Host::remove).
    pub fn keep(mut self) {
        self.is_settled = true;
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        if !self.is_settled {
            // What cannot be undone now is cleared by the VM's next start or by its removal.
            self.vm.undo_unless_running(&mut Vec::new());
        }
        self.vm.reap_helpers();
    }
}

/// Every start goes through here: the library's, the hook's, and those of our two programs.
#[expect(clippy::disallowed_methods, reason = "this is its one caller")]
pub(crate) fn acquire_vm(
    planned: PlannedLaunch,
    env: &Environment,
    warnings: &mut Vec<model::Diagnostic>,
) -> model::Result<PreparedVm> {
    launch::acquire(planned, env, warnings)
}

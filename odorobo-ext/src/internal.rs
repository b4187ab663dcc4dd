//! What `ch-odorobo` and the front end need of a [`Launch`] beyond the stable interface. They plan
//! from files, a terminal and a shared cache, and they start a monitor beside the VMM.
//!
//! This module exists only with the feature `internal`. It is no promise, and changes in any release.

use odorobo_host::env::Environment;
use odorobo_host::launch::{PlannedLaunch, PreparedVm};
use odorobo_model::diagnostic::{self, Diagnostic, Result};

use crate::error::Error;
use crate::launch::Launch;

/// The second half of [`Manifest::prepare`](crate::Manifest::prepare), for a plan that has been made.
pub fn prepare(
    planned: PlannedLaunch,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Launch> {
    Launch::acquire(planned, env, warnings)
}

/// The launch's record and configuration.
pub fn vm_of(launch: &Launch) -> &PreparedVm {
    &launch.vm
}

/// Undoes a launch whose VMM is known to have ended. Unlike a drop, it reports what stays behind.
pub fn undo(mut launch: Launch, warnings: &mut Vec<Diagnostic>) {
    launch.vm.undo(warnings);
    launch.is_settled = true;
}

/// The error as our programs print it.
pub fn error_of(error: Error) -> diagnostic::Error {
    error.inner.0
}

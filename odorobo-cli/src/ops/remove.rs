//! `rm`: removes the VM that the user names.

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_host::removal::{self, Disks, Removed};
use odorobo_model::diagnostic::{Diagnostic, Result};

use crate::machine::{self, Named};

/// Removes the VM, even one whose record is damaged.
pub fn remove(
    vm: Named<'_>,
    disks: Disks,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Removed> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let id = machine::resolve(&registry, vm, env, warnings)?;
    // A migration that is not settled still needs the VM's entry.
    registry.check_not_in_transit(id)?;
    removal::remove(&registry, id, disks, &dirs)
}

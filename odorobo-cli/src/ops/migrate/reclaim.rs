//! Removes the fence that keeps a VM from starting, when the operator vouches that the VM runs
//! nowhere else.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::{Fence, Registry};
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::target::ArrivingVm;
use crate::machine::{Named, resolve_even_if_removed};

/// Returns whether the VM had a fence.
pub fn reclaim(vm: Named<'_>, env: &Environment, warnings: &mut Vec<Diagnostic>) -> Result<bool> {
    let registry = Registry::open(&env.dirs()?)?;
    let id = resolve_even_if_removed(&registry, vm, env, warnings)?;
    let _lock = registry.lock_disks(id, Deadline::in_seconds(1))?;
    match registry.stored_fence(id) {
        // The fence of a restore stays, because the VM's next start finishes that restore.
        Ok(None | Some(Fence::Restoring { .. })) => return Ok(false),
        Ok(Some(Fence::Arriving(arrival))) => {
            let registry = registry.clone();
            ArrivingVm { registry, id, env }.take_over(&arrival, warnings)?;
        }
        Ok(Some(Fence::Left(departure) | Fence::HandedOver(departure))) => {
            for path in &departure.left_behind {
                let message = format!(
                    "{} lacks whatever the guest has written on {}",
                    path.display(),
                    departure.host
                );
                warnings.push(
                    Diagnostic::warning(message).fix("to keep that, migrate the VM back instead"),
                );
            }
        }
        Ok(Some(Fence::Leaving(_) | Fence::HandingOver(_))) | Err(_) => {}
    }
    registry.set_fence(id, None)?;
    Ok(true)
}

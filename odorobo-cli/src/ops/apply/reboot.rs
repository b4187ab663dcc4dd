//! Reboots a guest onto the seed that `apply` has staged.

use odorobo_host::deadline::Deadline;
use odorobo_host::resources::Booted;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::diff::Class;

use super::execute::prune_seeds;
use super::outcome::{Action, Outcome};
use crate::machine::{Machine, Progress};

/// How a guest is rebooted.
#[derive(Clone, Copy)]
pub enum Reboot {
    Graceful,
    Hard,
}

/// Reboots the guest onto the staged seed, and waits until it has booted with it.
///
/// If the guest cannot be rebooted, that is noted in `outcome`. It is an error only if the VMM
/// ends.
pub fn reboot(
    machine: &Machine,
    how: Reboot,
    deadline: Deadline,
    outcome: &mut Outcome,
    progress: Progress<'_>,
) -> Result<()> {
    if outcome.dry_run {
        outcome.action = Action::Reboot;
        return Ok(());
    }
    let asked = match how {
        Reboot::Graceful => machine.reboot(deadline, progress),
        Reboot::Hard => machine.reset(deadline),
    };
    let has_booted_new_seed = || match machine.seed_slot().booted()? {
        Booted::Image(seed) if Some(seed.digest) == outcome.seeds.desired => Ok(()),
        _ => Err(Error::guest("the guest is still on the earlier seed")),
    };
    match asked
        .and_then(|()| machine.wait_until("the reboot", deadline, progress, has_booted_new_seed))
    {
        Ok(()) => {
            outcome.note_reboot();
            for edit in &outcome.edits {
                if edit.class == Class::Reboot {
                    machine.note_step(edit.as_step());
                }
            }
        }
        Err(error) => {
            if !machine.is_running()? {
                return Err(error);
            }
            outcome.reboot_obstacle = Some(error.cause().to_owned());
        }
    }
    if let Some(_locked) = machine.registry.lock_existing(machine.record.id)? {
        prune_seeds(machine)?;
    }
    Ok(())
}

//! Puts right what a start set up for a running VM, and someone has undone since.

use odorobo_host::deadline::Deadline;
use odorobo_host::resources::tap;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::seed_disk;
use odorobo_model::seed::Seed;
use odorobo_model::spec::Spec;

use super::observe::{API_SECONDS, LockedVm};
use super::outcome::Outcome;
use super::restarts::Restart;
use crate::machine::{Fault, Machine};

/// Repairs the faults that can be repaired, and adds them to `outcome`. Returns the others.
pub fn repair(vm: &mut LockedVm<'_>, spec: &Spec, outcome: &mut Outcome) -> Result<Vec<Restart>> {
    let mut faults = vm.machine.faults(&vm.vmm, &vm.seeds)?;
    faults.extend(vm.machine.disk_faults(&vm.vmm));
    let mut left = Vec::new();
    for fault in &faults {
        let mut text = fault.to_string();
        if fault.is_repairable() {
            let repaired = if outcome.dry_run {
                Ok(())
            } else {
                repair_one(fault, &vm.machine, spec)
            };
            match repaired {
                Ok(()) => {
                    outcome.repaired.push(text);
                    continue;
                }
                Err(error) => text = format!("{text}; {}", error.cause()),
            }
        }
        left.push(Restart::new(fault.part(), text));
    }
    if !faults.is_empty() && !outcome.dry_run {
        vm.look_again()?;
    }
    Ok(left)
}

fn repair_one(fault: &Fault, machine: &Machine, spec: &Spec) -> Result<()> {
    let seed = || {
        spec.seed
            .clone()
            .ok_or_else(|| Error::invalid("the manifest has no seed"))
    };
    match fault {
        Fault::SeedLinkBroken => machine.seed_slot().stage(seed()?),
        Fault::SeedUnplugged => replug_seed(machine, seed()?),
        Fault::TapDisconnected(tap) => tap::reconnect(tap),
        _ => Err(Error::host("only a restart puts that right")),
    }
}

/// The VMM refuses this until the guest has let go of the earlier disk, or has rebooted.
fn replug_seed(machine: &Machine, seed: Seed) -> Result<()> {
    let api = machine.api(Deadline::in_seconds(API_SECONDS))?;
    let slot = machine.seed_slot();
    slot.stage_for_replugging(seed.clone())?;
    let plugged = api.add_disk(seed_disk(&machine.record.launched.folder));
    slot.stage(seed)?;
    plugged.cannot("plug it in again")
}

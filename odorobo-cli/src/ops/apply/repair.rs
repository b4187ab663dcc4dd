//! Puts right what a start set up for a running VM, and someone has undone since.

use odorobo_host::deadline::Deadline;
use odorobo_host::launch::PlannedLaunch;
use odorobo_host::resources::tap;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::{Tap, seed_disk};
use odorobo_model::seed::Seed;
use odorobo_model::spec::Spec;

use super::observe::{API_SECONDS, LockedVm};
use super::outcome::Outcome;
use super::restarts::Restart;
use crate::machine::{Fault, Machine, Remedy};

/// Repairs the faults that can be repaired, and adds each fault to `outcome`.
pub fn repair(vm: &mut LockedVm<'_>, planned: &PlannedLaunch, outcome: &mut Outcome) -> Result<()> {
    let spec = &planned.spec;
    let is_live = outcome.live;
    let find_faults = |vm: &LockedVm<'_>| -> Result<Vec<Fault>> {
        let mut faults = vm.machine.faults(&vm.vmm, &vm.seeds)?;
        if is_live {
            faults.retain(|fault| !is_obsolete(fault, &planned.plan.resources.taps));
        }
        Ok(faults)
    };
    let mut faults = find_faults(vm)?;
    let is_repairable = |fault: &Fault| matches!(fault.remedy(), Remedy::Apply);
    if !outcome.dry_run && faults.iter().any(is_repairable) {
        for fault in &faults {
            repair_one(fault, &vm.machine, spec, outcome);
        }
        // A repair may have brought another fault to light.
        vm.look_again()?;
        faults = find_faults(vm)?;
        faults.retain(|fault| !is_repairable(fault));
    }

    faults.extend(vm.machine.disk_faults(&vm.vmm));
    for fault in faults {
        let text = fault.to_string();
        match fault.remedy() {
            Remedy::Apply => outcome.repaired.push(text),
            Remedy::Restart(part) => outcome.restart_for_faults.push(Restart::new(part, text)),
            Remedy::ByHand(steps) => outcome
                .not_repaired
                .push(Diagnostic::error(text).fix(steps)),
        }
    }
    Ok(())
}

/// Whether the fault concerns a bridge or a VLAN that the manifest no longer uses. `--live` moves
/// the tap instead of repairing that.
fn is_obsolete(fault: &Fault, wanted: &[Tap]) -> bool {
    match fault {
        Fault::TapDisconnected(tap) => !wanted.iter().any(|other| {
            other.name == tap.name && other.bridge == tap.bridge && other.vlan == tap.vlan
        }),
        Fault::BridgeDown(bridge) => !wanted.iter().any(|tap| tap.bridge.as_ref() == Some(bridge)),
        _ => false,
    }
}

fn repair_one(fault: &Fault, machine: &Machine, spec: &Spec, outcome: &mut Outcome) {
    let seed = || {
        spec.seed
            .clone()
            .ok_or_else(|| Error::invalid("the manifest has no seed"))
    };
    let (attempt, done) = match fault {
        Fault::SeedLinkBroken => (
            seed().and_then(|seed| machine.stage_seed(seed)),
            "the seed's link has been made anew".to_owned(),
        ),
        Fault::SeedUnplugged => (
            seed().and_then(|seed| replug_seed(machine, seed)),
            "the seed has been plugged in again".to_owned(),
        ),
        Fault::TapDisconnected(tap) => (
            tap::reconnect(tap),
            format!("the tap {} is back on its bridge", tap.name),
        ),
        _ => return,
    };
    let Err(error) = attempt else {
        outcome.repaired.push(done);
        return;
    };
    let text = format!("{fault}; {}", error.cause());
    if matches!(fault, Fault::TapDisconnected(_)) {
        let fix = "put that right, and `apply` again";
        outcome.not_repaired.push(Diagnostic::error(text).fix(fix));
    } else {
        outcome
            .restart_for_faults
            .push(Restart::new("cloud_init", text));
    }
}

/// Plugs the seed's disk in again. The VMM refuses this until the guest has ejected the earlier
/// disk, or has rebooted.
fn replug_seed(machine: &Machine, seed: Seed) -> Result<()> {
    let api = machine.api(Deadline::in_seconds(API_SECONDS))?;
    machine.seed_slot().stage_for_replugging(seed.clone())?;
    let plugged = api.add_disk(seed_disk(&machine.record.launched.folder));
    machine.stage_seed(seed)?;
    plugged.cannot("plug it in again")
}

//! Makes the changes that `apply` can make: it stages a seed, and reboots the guest if asked to.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Dirs;
use odorobo_host::registry::{Applied, Record, Registry};
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::diff::Change;
use odorobo_model::spec::Spec;

use super::observe::{self, API_SECONDS, LockedVm};
use super::outcome::{Action, Outcome, SeedDigests, SeedEdit};
use crate::machine::{Machine, Progress};

/// How a guest is rebooted.
#[derive(Clone, Copy)]
pub enum Reboot {
    Graceful,
    Hard,
}

/// Compares the VM with `spec`, stages a changed seed, and records the manifest as applied.
///
/// The VM is returned too if the host knows it, for a [`reboot`] to follow.
pub fn apply(
    mut spec: Spec,
    dry_run: bool,
    registry: &Registry,
    dirs: &Dirs,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Outcome, Option<Machine>)> {
    let mut outcome = nothing_to_do(&spec, dry_run);
    let Some(mut vm) = observe::observe(registry, spec.id)? else {
        observe::plan(&spec, VmConfig::default(), dirs, warnings)?;
        return Ok((outcome, None));
    };

    outcome.running = vm.vmm.is_up();
    outcome.vmm_has_vm = vm.vmm.info().is_some();
    outcome.changes = vm.compare(&spec, dirs, warnings)?;
    outcome.seeds.staged = vm.seeds.staged_digest();
    outcome.seeds.booted = vm.seeds.booted_digest();
    outcome.seed_edit = seed_edit(&vm, &mut spec);
    outcome.reboot_required = outcome.changes.contains(&Change::BootSeed);
    if outcome.changes.contains(&Change::StageSeed) {
        outcome.action = Action::Stage;
    }

    if !dry_run {
        execute(&mut vm, spec, &mut outcome)?;
    }
    Ok((outcome, Some(vm.machine)))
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
    let has_booted_new_seed = || {
        let booted = machine.seed_slot().booted()?.map(|seed| seed.digest);
        if booted != outcome.seeds.desired {
            return Err(Error::guest("the guest is still on the earlier seed"));
        }
        Ok(())
    };
    match asked
        .and_then(|()| machine.wait_until("the reboot", deadline, progress, has_booted_new_seed))
    {
        Ok(()) => {
            outcome.action = Action::Reboot;
            outcome.seeds.booted = outcome.seeds.desired;
            outcome.reboot_required = false;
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

fn nothing_to_do(spec: &Spec, dry_run: bool) -> Outcome {
    Outcome {
        id: spec.id,
        name: spec.desired.metadata.name.to_string(),
        dry_run,
        running: false,
        vmm_has_vm: false,
        changes: Vec::new(),
        action: Action::None,
        seeds: SeedDigests {
            desired: spec.seed.as_ref().map(|seed| seed.summary.digest),
            staged: None,
            booted: None,
        },
        seed_edit: None,
        reboot_required: false,
        reboot_obstacle: None,
    }
}

/// How the manifest's seed differs from the one that the guest last had. The tasks move out of
/// `spec`.
fn seed_edit(vm: &LockedVm<'_>, spec: &mut Spec) -> Option<SeedEdit> {
    let after = &spec.seed.as_ref()?.summary;
    let launched = vm.machine.record.launched.seed.as_ref()?;
    let before = if vm.vmm.has_guest() {
        vm.seeds.booted.as_ref()
    } else {
        Some(launched)
    };
    if before.is_some_and(|before| before.digest == after.digest) {
        return None;
    }
    let mut tasks = std::mem::take(&mut spec.tasks);
    // These share the payloads' bytes, which would then have to be copied into the image.
    for task in tasks.values_mut() {
        task.configs.clear();
    }
    Some(SeedEdit {
        before: before.cloned(),
        after: after.clone(),
        tasks,
    })
}

fn execute(vm: &mut LockedVm<'_>, mut spec: Spec, outcome: &mut Outcome) -> Result<()> {
    vm.entry.check_owner()?;
    let record = Record {
        applied: Applied::of(&spec),
        ..vm.machine.record.clone()
    };
    if outcome.action == Action::Stage
        && let Some(seed) = spec.take_seed()
    {
        vm.machine.seed_slot().stage(seed)?;
        outcome.seeds.staged = outcome.seeds.desired;
    }
    vm.entry.commit(&record)?;
    if vm.seeds.staged.is_some() {
        prune_seeds(&vm.machine)?;
    }
    Ok(())
}

/// Removes the seeds that nothing needs. The caller has locked the VM's entry.
fn prune_seeds(machine: &Machine) -> Result<()> {
    // The VMM does not answer while it boots. So its answer shows that no boot has opened an image
    // and has yet to lock it.
    if machine.vmm(Deadline::in_seconds(API_SECONDS))?.is_up() {
        machine.seed_slot().prune()?;
    }
    Ok(())
}

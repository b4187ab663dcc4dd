//! Prepares a restart. A VM is stopped only once it is known that it would start again.

use std::path::PathBuf;

use odorobo_host::env::Environment;
use odorobo_host::identity::Adopt;
use odorobo_host::launch::{PlannedLaunch, Request};
use odorobo_host::manifest_file;
use odorobo_host::resources::{addresses, fetched_base};
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::StartOptions;
use odorobo_model::spec::Checks;

use crate::machine::{Machine, Named, Unit};
use crate::vmm_program::VmmProgram;

/// How a VM is started again.
pub enum Starter {
    /// In the background, by this command line.
    Detached(Box<Request>),
    /// By this instance of our systemd unit, which would otherwise lose the VM.
    Unit(Unit),
}

/// Finds out how the VM is to be started, and checks that this would work. It changes nothing,
/// except that it fetches any image that the start needs.
pub fn prepare(
    machine: &Machine,
    vm: Named<'_>,
    env: &Environment,
    notes: &mut Vec<Diagnostic>,
) -> Result<Starter> {
    machine.registry.check_is_here(machine.record.id)?;
    let starter = match machine.unit() {
        Some(unit) => check_for_unit(machine, env, notes).map(|()| Starter::Unit(unit)),
        None => check_for_detached(machine, vm, env, notes).map(Starter::Detached),
    };
    let is_running = machine.is_running()?;
    starter.map_err(|error| {
        if !is_running {
            return error;
        }
        error.followed_by([Diagnostic::note(format!(
            "{} has been left running",
            machine.name()
        ))])
    })
}

/// How the VM would be started again, without the checks of [`prepare`].
pub fn choose_starter(machine: &Machine, vm: Named<'_>, env: &Environment) -> Result<Starter> {
    if let Some(unit) = machine.unit() {
        return Ok(Starter::Unit(unit));
    }
    let request = request_for(machine, machine.manifest_named_by(vm.given, env)?, vm.adopt)?;
    Ok(Starter::Detached(Box::new(request)))
}

fn check_for_detached(
    machine: &Machine,
    vm: Named<'_>,
    env: &Environment,
    notes: &mut Vec<Diagnostic>,
) -> Result<Box<Request>> {
    let request = request_for(machine, machine.manifest_named_by(vm.given, env)?, vm.adopt)?;
    check_no_descriptors(machine, &request.options.stock_flags)
        .map_err(|error| error.fix("restart it with the program that started it"))?;
    if machine.is_running()? && !machine.record.nics().is_empty() {
        machine.check_network_namespace()?;
    }
    VmmProgram::find(env)?;
    rehearse(machine, &request, env, notes)?;
    Ok(Box::new(request))
}

/// Checks a start by the VM's unit. If a credential that only the unit has is missing here, only
/// the manifest is checked.
fn check_for_unit(machine: &Machine, env: &Environment, notes: &mut Vec<Diagnostic>) -> Result<()> {
    let manifest = machine.manifest_path(env)?;
    let spec = manifest_file::load_again(&manifest, Checks::AllowMissing, env)?;
    if spec.missing.is_empty() {
        let request = request_for(machine, manifest, Adopt::No)?;
        rehearse(machine, &request, env, notes)?;
    }
    Ok(())
}

/// The stock flags of the VM's last start, without any `--restore`.
pub(super) fn flags_of_last_start(machine: &Machine) -> Result<VmConfig> {
    let mut flags = machine.record.launched.command_line()?;
    flags.restore = None;
    Ok(flags)
}

/// Fails if a flag names a file descriptor, which only the program that started the VM can pass again.
pub(super) fn check_no_descriptors(machine: &Machine, flags: &VmConfig) -> Result<()> {
    let Some(named) = flags.descriptors().into_iter().next() else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "{} was started with a descriptor in {}",
        machine.name(),
        named.flag
    )))
}

/// The start that the VM last had, but without a snapshot or a migration.
fn request_for(machine: &Machine, manifest: PathBuf, adopt: Adopt) -> Result<Request> {
    let options = StartOptions {
        stock_flags: flags_of_last_start(machine)?,
        incoming: None,
    };
    Ok(Request {
        manifest,
        options,
        adopt,
    })
}

/// Makes the checks of a start. Their warnings are dropped, since the start gives them again.
fn rehearse(
    machine: &Machine,
    request: &Request,
    env: &Environment,
    notes: &mut Vec<Diagnostic>,
) -> Result<()> {
    let at_terminal = false;
    let planned = PlannedLaunch::new(request, at_terminal, env, &mut Vec::new())?;
    let check_start = || {
        let rehearsal = planned.rehearse(Some(&machine.record), env, &mut Vec::new());
        rehearsal.refusal.map_or(Ok(()), Err)
    };
    check_start()?;
    addresses::check(&planned.spec, &planned.registry, &mut Vec::new())?;
    check_new_cid(machine, &planned)?;

    let disks = &planned.plan.resources.disks;
    if disks
        .iter()
        .any(|disk| fetched_base::lacking(disk).is_some())
    {
        fetched_base::fetch_all(disks, env, notes)?;
        // Only now can the checks look into the images.
        check_start()?;
    }
    Ok(())
}

/// Fails if the manifest now asks for a CID that another VM has.
fn check_new_cid(machine: &Machine, planned: &PlannedLaunch) -> Result<()> {
    if let Some(request) = &planned.plan.resources.cid
        && let Some(cid) = request.exactly
        && machine.record.cid != Some(cid)
        && let Some(holder) = planned.registry.other_holder_of(cid, machine.record.id)?
    {
        let message = format!(
            "CID {cid} is taken by the VM {}",
            planned.registry.describe(holder)
        );
        return Err(Error::conflict(message)
            .fix("ask for another, or for none")
            .at(request.place.clone()));
    }
    Ok(())
}

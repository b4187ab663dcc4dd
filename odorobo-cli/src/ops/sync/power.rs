//! Starts and stops one VM, through its unit if it has one.

use std::sync::PoisonError;

use odorobo_host::identity::Adopt;
use odorobo_host::launch::{PlannedLaunch, Request};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::StartOptions;

use super::context::{Context, ManifestFile};
use crate::machine::{Machine, Progress, Unit};
use crate::ops::start;
use crate::ops::stop::{self, How};
use crate::vmm_program::VmmProgram;

/// Starts the VM. `options` are ignored if it has a unit, which cannot take them.
pub fn start(
    file: &ManifestFile,
    options: StartOptions,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    if let Some(unit) = &file.unit {
        return unit.start();
    }
    let env = context.env;
    let vmm = VmmProgram::find(env)?;
    let request = Request {
        manifest: file.path.clone(),
        options,
        adopt: Adopt::No,
    };
    let at_terminal = false;
    // The plan has given the manifest's warnings.
    let repeated = &mut Vec::new();
    let planned =
        PlannedLaunch::with_cache(&request, at_terminal, Some(&context.cache), env, repeated)?;
    let turn = context
        .launching
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    let launch = odorobo_ext::internal::prepare(planned, env, warnings)?;
    start::detached(launch, &vmm, || drop(turn), warnings)?;
    Ok(())
}

/// Asks the guest to shut down. A VM whose state cannot be read is left alone.
pub fn stop(machine: &Machine, context: &Context<'_>, progress: Progress<'_>) -> Result<()> {
    let deadline = context.options.shutdown_deadline();
    machine.vmm(deadline.at_most_seconds(15))?;
    if let Some(unit) = machine.unit() {
        unit.stop()?;
    }
    stop::stop(machine, How::Gracefully(deadline), progress).map_err(|error| {
        let fix = format!(
            "allow more with --timeout, or use `ch-odorobo stop --force {}`",
            machine.record.id
        );
        error.replace_fix(fix)
    })?;
    Ok(())
}

/// A systemd unit that is to be enabled or disabled.
pub struct UnitChange {
    unit: Unit,
    enable: bool,
}

impl UnitChange {
    pub fn describe(&self) -> String {
        let verb = if self.enable { "enables" } else { "disables" };
        format!("sync {verb} {}", self.unit)
    }
}

/// The units to enable and disable, so that the host's next boot starts just the wanted VMs. `unit` is
/// that of the VM's manifest as it is now.
pub fn unit_changes(
    unit: Option<&Unit>,
    is_wanted: bool,
    machine: Option<&Machine>,
    context: &Context<'_>,
) -> Vec<UnitChange> {
    let mut changes = Vec::new();
    if let Some(unit) = unit
        && unit.is_enabled() != is_wanted
    {
        changes.push(UnitChange {
            unit: unit.clone(),
            enable: is_wanted,
        });
    }
    if let Some(folder) = &context.unit_folder
        && let Some(path) =
            machine.and_then(|machine| machine.record.applied.manifest_path.as_ref())
        && let Some(earlier) = folder.earlier_unit_for(path)
        && earlier.manifest().is_none()
        && earlier.is_enabled()
    {
        changes.push(UnitChange {
            unit: earlier,
            enable: false,
        });
    }
    changes
}

pub fn change_units(changes: &[UnitChange]) -> Result<()> {
    for change in changes {
        change.unit.set_enabled(change.enable)?;
    }
    Ok(())
}

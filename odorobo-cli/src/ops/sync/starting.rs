//! Starts a VM that is meant to run, and finishes what its boot leaves undone.

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::StartOptions;

use super::context::{Context, Run};
use super::decide::check_refusals;
use super::job::Job;
use super::power;
use super::report::Awaited;
use crate::machine::Machine;
use crate::ops::restart;

pub fn start(job: &mut Job, context: &Context<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    // Time has passed since the plan, and a disk may have gone meanwhile.
    let (mut outcome, machine) = context.apply(context.load(&job.file)?, Run::Dry, warnings)?;
    if !outcome.running || outcome.lacks_guest {
        check_refusals(&mut outcome, true)?;
        if let Some(machine) = &machine {
            warnings.extend(warning_of_dropped_flags(machine));
            if outcome.running {
                power::stop(machine, context, &mut |_| {})?;
            }
        }
        power::start(&job.file, StartOptions::default(), context, warnings)?;
        job.report.changed = true;
        if job.file.unit.is_some() {
            // The unit has said this only to its journal.
            let created = outcome.new_disks.iter();
            warnings.extend(created.map(|disk| Diagnostic::note(format!("created {disk}"))));
        }
    }
    finish_started(job, context, warnings)
}

/// Applies what a boot leaves undone, such as a change of keys, and finds what is still pending.
pub fn finish_started(
    job: &mut Job,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    job.check_files_unchanged()?;
    let loaded = context.load(&job.file)?;
    if let Some(field) = loaded.spec.missing.first() {
        let error = Error::host("this credential cannot be found among those of the VM's unit");
        return Err(error
            .fix("see docs/systemd.md")
            .at(loaded.spec.origin.place(field)));
    }
    let (outcome, _) = context.apply(loaded, Run::Real, warnings)?;
    if !outcome.running {
        return Err(Error::vmm("it was started, and is not running")
            .fix("`ch-odorobo doctor` may say why; under systemd, see its unit's journal"));
    }
    job.report
        .pending
        .retain(|awaited| *awaited != Awaited::Credential);
    job.report.add_outcome(outcome);
    Ok(())
}

fn warning_of_dropped_flags(machine: &Machine) -> Option<Diagnostic> {
    let flags = restart::flags_of_last_start(machine).ok()?;
    if flags.to_arguments().is_empty() {
        return None;
    }
    let message = format!(
        "{} was last started with stock flags beside its manifest, and `sync` starts it without them",
        machine.name()
    );
    Some(Diagnostic::warning(message).fix("move them to `vmm_args`"))
}

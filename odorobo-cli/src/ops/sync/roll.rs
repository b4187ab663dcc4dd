//! Reboots or restarts one VM at a time, and stops at the first whose guest is not well.
//!
//! The registry remembers that VM. The next roll begins with it, so that a `sync` on a timer does not
//! carry a bad edit to one more guest each time.

use std::collections::VecDeque;

use odorobo_host::identity::Adopt;
use odorobo_host::registry::SyncLock;
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};

use super::context::{Context, Run};
use super::decide::{Need, check_refusals, may_restart};
use super::job::Job;
use super::power;
use super::report::{Action, Awaited, VmReport};
use super::starting::finish_started;
use crate::machine::{Machine, Named, Progress};
use crate::ops::apply::{self, Outcome, Reboot};
use crate::ops::restart::{self, Starter};
use crate::ops::wait;

pub struct Roll<'a> {
    jobs: VecDeque<Job>,
    /// The name of the VM that the roll has stopped at.
    stopped_at: Option<String>,
    context: Context<'a>,
    _lock: Option<SyncLock>,
}

impl<'a> Roll<'a> {
    pub(super) fn new(mut jobs: Vec<Job>, context: Context<'a>, lock: Option<SyncLock>) -> Self {
        jobs.sort_by_key(|job| job.roll);
        Self {
            jobs: jobs.into(),
            stopped_at: None,
            context,
            _lock: lock,
        }
    }

    /// The name of the VM whose turn comes next, unless the roll has ended or stopped.
    pub fn upcoming(&self) -> Option<&str> {
        let job = self.jobs.front().filter(|_| self.stopped_at.is_none())?;
        Some(&job.report.name)
    }

    /// Takes the next VM through its turn. Returns `None` when there are no more.
    pub fn next(
        &mut self,
        progress: Progress<'_>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Option<VmReport> {
        let mut job = self.jobs.pop_front()?;
        if job.report.action != Action::Start {
            // The planned reboot or restart is reported only once it has been made.
            job.report.action = if job.report.changed {
                Action::Apply
            } else {
                Action::None
            };
        }
        if let Some(name) = &self.stopped_at {
            job.report.pending.push(Awaited::EarlierGuest(name.clone()));
            return Some(job.report);
        }
        if !job.report.has_failed()
            && let Err(error) = take_turn(&mut job, &self.context, progress, warnings)
        {
            job.report.fail(error);
        }
        if job.report.has_failed() {
            self.stopped_at = Some(job.report.name.clone());
        }
        Some(job.report)
    }
}

fn take_turn(
    job: &mut Job,
    context: &Context<'_>,
    progress: Progress<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    job.check_files_unchanged()?;
    let id = job.report.id;
    let loaded = context.load(&job.file)?;
    let lacks_credential = !loaded.spec.missing.is_empty();
    let (mut outcome, machine) = context.apply(loaded, Run::Real, warnings)?;
    let Some(machine) = machine.filter(|_| outcome.running) else {
        return Err(
            Error::not_found("it has stopped since this sync began").fix("run `sync` again")
        );
    };

    let may_restart = may_restart(&outcome, context);
    let need = Need::of(&outcome, lacks_credential);
    let mut must_restart = need == Need::Restart && may_restart;
    let should_reboot = outcome.reboot_required && !must_restart && !lacks_credential;
    if should_reboot && let Some(obstacle) = reboot(job, &machine, &mut outcome, context, progress)?
    {
        if !may_restart {
            return Err(Error::guest(format!("it was not rebooted: {obstacle}"))
                .fix("let `sync` restart it, with --restart and if need be --unplug"));
        }
        // A guest that cannot be asked to reboot may still heed its power button.
        must_restart = true;
    }
    if must_restart {
        check_refusals(&mut outcome, true)?;
        restart(job, &machine, context, progress, warnings)?;
    }

    wait_until_well(job, context, progress)?;
    context.registry.end_roll(id)?;
    job.report
        .pending
        .retain(|awaited| *awaited != Awaited::Wellness);
    if lacks_credential && !must_restart {
        return Ok(());
    }
    finish_started(job, context, warnings)
}

/// Returns why the guest could not be rebooted, if it could not.
fn reboot(
    job: &mut Job,
    machine: &Machine,
    outcome: &mut Outcome,
    context: &Context<'_>,
    progress: Progress<'_>,
) -> Result<Option<String>> {
    context.registry.begin_roll(job.report.id)?;
    let deadline = context.options.shutdown_deadline();
    apply::reboot(machine, Reboot::Graceful, deadline, outcome, progress)?;
    if outcome.reboot_obstacle.is_none() {
        job.report.note_boot(Action::Reboot);
    }
    Ok(outcome.reboot_obstacle.take())
}

fn restart(
    job: &mut Job,
    machine: &Machine,
    context: &Context<'_>,
    progress: Progress<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let manifest = context.cache.real_path(&job.file.path);
    let vm = Named {
        given: &manifest.to_string_lossy(),
        adopt: Adopt::No,
    };
    let starter = restart::prepare(machine, vm, context.env, warnings)?;
    context.registry.begin_roll(job.report.id)?;
    power::stop(machine, context, progress)?;
    job.report.changed = true;
    let started = match starter {
        Starter::Unit(unit) => job.file.unit.as_ref().unwrap_or(&unit).start(),
        Starter::Detached(request) => power::start(&job.file, request.options, context, warnings),
    };
    started.map_err(|error| {
        error.followed_by([Diagnostic::note(format!(
            "{} is now stopped",
            machine.name()
        ))])
    })?;
    job.report.note_boot(Action::Restart);
    Ok(())
}

/// A guest is well once its cloud-init has finished without errors. Only an agent can tell.
fn wait_until_well(job: &mut Job, context: &Context<'_>, progress: Progress<'_>) -> Result<()> {
    let record = context.registry.read(job.report.id)?.into_result()?;
    let machine = Machine {
        registry: context.registry.clone(),
        record: record.ok_or_else(|| Error::not_found("it has been removed meanwhile"))?,
    };
    let desired = machine.record.desired();
    if desired.agent().is_none() || desired.boot.start == Some(false) {
        let note =
            "no agent can tell whether its guest is well, so the roll went on once it had started";
        job.report.notes.push(note.to_owned());
        return Ok(());
    }

    let deadline = context.options.boot_deadline();
    if desired.cloud_init.is_none() {
        return wait::for_agent(&machine, deadline, progress);
    }
    let status = wait::for_cloud_init(&machine, deadline, progress, |_| {})?;
    let strict = false;
    if status.has_succeeded(strict) {
        return Ok(());
    }
    let mut errors = Vec::new();
    for error in &status.errors {
        errors.push(Diagnostic::error(format!("cloud-init: {error}")));
    }
    let message = format!(
        "the roll stops, because its cloud-init is not well: {}",
        status.status.name()
    );
    let fix = "mend the manifest and `sync` again; no roll goes on until this guest is well, or has `state: stopped`";
    errors.push(Diagnostic::error(message).fix(fix));
    Err(Error::from_all(ErrorKind::Guest, errors))
}

//! Makes the planned changes that need no roll. One VM's failure does not stop the others.

use std::collections::HashMap;

use odorobo_host::resources::image_store;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};

use super::context::{Context, Run};
use super::job::{Job, Step};
use super::plan::Plan;
use super::power;
use super::report::VmReport;
use super::roll::Roll;
use super::starting::start;
use super::undescribed::Orphan;
use crate::machine::Machine;
use crate::ops::parallel;

/// Receives each result at once, so that none is lost if the `sync` is killed.
#[derive(Clone, Copy)]
pub struct Listener<'a> {
    /// Gets the report of each VM that is not in the roll, when its work has ended.
    pub on_report: &'a (dyn Fn(&VmReport) + Sync),
    pub on_warnings: &'a (dyn Fn(&[Diagnostic]) + Sync),
}

impl<'a> Plan<'a> {
    /// Returns the reports of the VMs that are finished, and the roll through the others.
    ///
    /// VMs are stopped first, since others may be waiting for their addresses, taps and memory. Live
    /// changes come before any download, so that none delays the revocation of a key.
    pub fn make_changes(mut self, listener: Listener<'_>) -> (Vec<VmReport>, Roll<'a>) {
        let context = &self.context;
        for report in &self.unreadable {
            (listener.on_report)(report);
        }
        let prune = |orphan: &mut Orphan| {
            orphan.prune(context);
            (listener.on_report)(&orphan.report);
        };
        parallel::map(
            self.orphans.iter_mut().collect(),
            context.options.jobs,
            prune,
        );

        let mut stops = Vec::new();
        let mut live = Vec::new();
        let mut last = Vec::new();
        for job in &mut self.jobs {
            match job.step {
                Step::Stop => stops.push(job),
                Step::Nothing | Step::Apply if job.downloads.is_empty() => live.push(job),
                Step::Nothing | Step::Apply | Step::Start => last.push(job),
            }
        }
        let run_all = |jobs| {
            parallel::map(jobs, context.options.jobs, |job| {
                run(job, context, listener)
            })
        };
        run_all(stops);
        run_all(live);
        fetch_images(&mut last, context, listener);
        run_all(last);

        let (in_roll, finished): (Vec<_>, Vec<_>) =
            self.jobs.into_iter().partition(|job| job.roll.is_some());
        let mut reports = self.unreadable;
        reports.extend(self.orphans.into_iter().map(|orphan| orphan.report));
        reports.extend(finished.into_iter().map(|job| job.report));
        (reports, Roll::new(in_roll, self.context, self._lock))
    }
}

/// One image is fetched at a time, and each is tried once, however many VMs need it.
fn fetch_images(jobs: &mut [&mut Job], context: &Context<'_>, listener: Listener<'_>) {
    let mut tried = HashMap::new();
    for job in jobs {
        for download in &job.downloads {
            if job.report.has_failed() {
                break;
            }
            let key = (download.sha256.0, download.url.in_full().to_owned());
            let fetched = tried.entry(key).or_insert_with(|| {
                let note = image_store::fetch(download, context.env)?;
                (listener.on_warnings)(note.as_slice());
                Ok::<_, Error>(())
            });
            if let Err(error) = fetched {
                job.report.fail(error.clone());
            }
        }
    }
}

fn run(job: &mut Job, context: &Context<'_>, listener: Listener<'_>) {
    if !job.report.has_failed() {
        let mut warnings = Vec::new();
        let outcome = take_step(job, context, &mut warnings);
        (listener.on_warnings)(&warnings);
        if let Err(error) = outcome {
            job.report.fail(error);
        }
    }
    if job.roll.is_none() {
        (listener.on_report)(&job.report);
    }
}

fn take_step(job: &mut Job, context: &Context<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    if job.step != Step::Nothing {
        job.check_files_unchanged()?;
    }
    power::change_units(&job.unit_changes)?;
    job.report.changed |= !job.unit_changes.is_empty();
    match job.step {
        Step::Nothing => Ok(()),
        Step::Apply => apply(job, context, warnings),
        Step::Start => start(job, context, warnings),
        Step::Stop => stop(job, context, warnings),
    }
}

fn apply(job: &mut Job, context: &Context<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let loaded = context.load(&job.file)?;
    let is_wanted = loaded.spec.desired.state.is_running();
    // The real `apply` finds all that the plan's dry run did, so its outcome replaces that one.
    job.report.outcome = None;
    let (outcome, _) = context.apply(loaded, Run::Real, warnings)?;
    if is_wanted {
        job.report.add_outcome(outcome);
    } else if !outcome.dry_run {
        job.report.changed |= !job.report.edits_for_next_start.is_empty();
    }
    Ok(())
}

fn stop(job: &mut Job, context: &Context<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let id = job.report.id;
    if let Some(record) = context.registry.read(id)?.into_result()? {
        let registry = context.registry.clone();
        power::stop(&Machine { registry, record }, context, &mut |_| {})?;
        job.report.changed = true;
        context.registry.end_roll(id)?;
    }
    apply(job, context, warnings)
}

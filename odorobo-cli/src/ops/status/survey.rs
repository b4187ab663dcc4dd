//! Finds the VMs to report on, and looks at the running ones all at once.

use std::sync::Mutex;
use std::thread;

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};

use super::report::VmReport;
use super::sighting::{Detail, Sighting};
use crate::machine::{self, Named};

/// How many VMMs are asked at once, so that the delays of stuck ones do not add up.
const MAX_THREADS: usize = 64;

/// Reports on the VM that the user names.
pub fn one(
    vm: Named<'_>,
    detail: Detail,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<VmReport> {
    let registry = Registry::open(&env.dirs()?)?;
    let id = machine::resolve(&registry, vm, env, warnings)?;
    VmReport::of(&registry, id, detail, env).ok_or_else(|| {
        Error::not_found(format!(
            "{id} has no record: its first start, or its removal, has not finished"
        ))
    })
}

/// Reports on every VM, in the order of their names.
pub fn all(detail: Detail, env: &Environment) -> Result<Vec<VmReport>> {
    let registry = Registry::open(&env.dirs()?)?;
    let (running, stopped): (Vec<_>, Vec<_>) = registry
        .ids()?
        .into_iter()
        .partition(|id| registry.is_leased(*id).unwrap_or(false));
    let thread_count = running.len().min(MAX_THREADS);
    let queue = Mutex::new(running);
    let next_running = || queue.lock().ok()?.pop();
    let drain_queue = || {
        let mut sightings = Vec::new();
        while let Some(id) = next_running() {
            sightings.extend(Sighting::of(&registry, id, detail));
        }
        sightings
    };

    let mut reports = Vec::new();
    thread::scope(|scope| {
        let mut workers = Vec::new();
        while workers.len() < thread_count
            && let Ok(worker) = thread::Builder::new().spawn_scoped(scope, drain_queue)
        {
            workers.push(worker);
        }
        reports.extend(
            stopped
                .into_iter()
                .filter_map(|id| VmReport::of(&registry, id, detail, env)),
        );
        // If spawning has failed, this thread drains the queue.
        let mut sightings = drain_queue();
        for worker in workers {
            sightings.extend(worker.join().unwrap_or_default());
        }
        // This may read payloads. On one thread, they take the memory of one.
        reports.extend(
            sightings
                .into_iter()
                .map(|sighting| VmReport::of_sighting(sighting, env)),
        );
    });
    reports.sort_by_cached_key(|report| (report.name().map(str::to_owned), report.id));
    Ok(reports)
}

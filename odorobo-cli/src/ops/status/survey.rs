//! Finds the VMs to report on, and looks at the running ones all at once.

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};

use super::report::VmReport;
use super::sighting::{Detail, Sighting};
use crate::machine::{self, Named};
use crate::ops::parallel;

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

/// Reports on every VM, and returns what `keep` makes of each report, in the order of the VMs' names.
///
/// A report is large, so each is dropped as soon as `keep` has seen it.
pub fn all<T>(
    detail: Detail,
    env: &Environment,
    mut keep: impl FnMut(&VmReport) -> Option<T>,
) -> Result<Vec<T>> {
    let registry = Registry::open(&env.dirs()?)?;
    let (running, stopped): (Vec<_>, Vec<_>) = registry
        .ids()?
        .into_iter()
        .partition(|id| registry.is_leased(*id).unwrap_or(false));

    let look_at = |id| Sighting::of(&registry, id, detail);
    let of_running = parallel::map(running, parallel::MAX_VMMS_AT_ONCE, look_at);
    let of_stopped = stopped.into_iter().map(look_at);

    let mut kept = Vec::new();
    // Building a report may read payloads. All reports are built on this thread, so that only one
    // VM's payloads are in memory at a time.
    for sighting in of_running.into_iter().chain(of_stopped).flatten() {
        let report = VmReport::of_sighting(sighting, env);
        if let Some(value) = keep(&report) {
            kept.push((report.name().map(str::to_owned), report.id, value));
        }
    }

    kept.sort_unstable_by(|one, other| (&one.0, one.1).cmp(&(&other.0, other.1)));
    Ok(kept.into_iter().map(|(_, _, value)| value).collect())
}

//! Plans a whole `sync`, and stops it at any error in a file or between files.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;

use odorobo_host::env::Environment;
use odorobo_host::file_cache::FileCache;
use odorobo_host::registry::{Hazard, Record, Registry, SyncLock};
use odorobo_host::resources::addresses::{self, Holder};
use odorobo_model::clashes::{Claims, ManifestClaims};
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::values::VmId;

use super::context::Context;
use super::decide::decide;
use super::job::Job;
use super::manifests::{self, ValidManifest};
use super::options::Options;
use super::report::{Action, VmReport};
use super::undescribed::{self, Described, Orphan};
use crate::machine::UnitFolder;
use crate::ops::shared_faults::name_the_manifests;
use crate::ops::{labels, parallel};

/// What a `sync` is to do. Unless it is a dry run, no other `sync` runs while this lives.
pub struct Plan<'a> {
    pub(super) context: Context<'a>,
    /// The selected VMs, in the order of their names.
    pub(super) jobs: Vec<Job>,
    pub(super) orphans: Vec<Orphan>,
    pub(super) unreadable: Vec<VmReport>,
    pub(super) _lock: Option<SyncLock>,
}

/// What is kept of one manifest once it has been read. The seed is dropped, so that memory does not
/// grow with shared payloads.
struct PlannedManifest {
    id: VmId,
    real_path: PathBuf,
    claims: ManifestClaims,
    earlier_vms: Vec<VmId>,
    /// This is `None` if the VM lacks the selected labels.
    job: Option<Job>,
    address_holders: Vec<Holder>,
}

/// `on_wait` is called if another `sync` must end first. The files are read only after that.
pub fn plan<'a>(
    paths: &[PathBuf],
    options: Options,
    env: &'a Environment,
    on_wait: impl FnOnce(),
    warnings: &mut Vec<Diagnostic>,
) -> Result<Plan<'a>> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let mut lock = None;
    if !options.dry_run {
        lock = Some(registry.lock_for_sync(on_wait)?);
    }
    let context = Context {
        options,
        env,
        dirs,
        registry,
        cache: FileCache::default(),
        unit_folder: UnitFolder::open(),
        launching: Mutex::default(),
    };

    let found = manifests::find(paths, &context, warnings)?;
    let entries = read_all(&found.manifests, &context, warnings)?;
    let mut described = Described::default();
    let mut claims = Claims::default();
    let mut errors = Vec::new();
    let mut jobs = Vec::new();
    for entry in entries {
        described.ids.insert(entry.id);
        described
            .earlier_vms
            .insert(entry.real_path, entry.earlier_vms);
        for clash in claims.add(entry.claims) {
            errors.push(clash.into_error());
        }
        if let Some(job) = entry.job {
            jobs.push((job, entry.address_holders));
        }
    }
    let undescribed = undescribed::find(&found, &described, &context)?;
    errors.extend(undescribed.errors);
    fail_if_any(errors)?;

    for folder in &found.folders {
        for (_, warning) in folder.unused(&context.cache) {
            warnings.push(warning);
        }
    }
    if jobs.is_empty() && undescribed.orphans.is_empty() && !context.options.labels.is_empty() {
        warnings.push(Diagnostic::warning("no VM here has these labels"));
    }
    Ok(Plan {
        jobs: finish_jobs(jobs, &undescribed.orphans),
        orphans: undescribed.orphans,
        unreadable: undescribed.unreadable,
        context,
        _lock: lock,
    })
}

fn read_all(
    paths: &[PathBuf],
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<PlannedManifest>> {
    let read = |path| {
        let mut warnings = Vec::new();
        (read_one(path, context, &mut warnings), warnings)
    };
    let mut entries = Vec::new();
    let mut findings = Vec::new();
    for (entry, mut own) in parallel::map(paths.to_vec(), context.options.jobs, read) {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(error) => own.extend(error.into_diagnostics()),
        }
        findings.push(own);
    }
    name_the_manifests(&mut Vec::from_iter(
        paths.iter().map(PathBuf::as_path).zip(&mut findings),
    ));
    let (errors, others): (Vec<_>, Vec<_>) = findings
        .into_iter()
        .flatten()
        .partition(Diagnostic::is_error);
    warnings.extend(others);
    fail_if_any(errors)?;
    Ok(entries)
}

fn read_one(
    path: PathBuf,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<PlannedManifest> {
    let real_path = context.cache.real_path(&path);
    let ValidManifest {
        file,
        loaded,
        claims,
        record,
    } = manifests::read(path, context, warnings)?;
    let mut entry = PlannedManifest {
        id: loaded.spec.id,
        real_path,
        claims,
        earlier_vms: record.as_ref().map(adopted_beside).unwrap_or_default(),
        job: None,
        address_holders: Vec::new(),
    };
    let desired = &loaded.spec.desired;
    if !labels::has_all(&desired.metadata.labels, &context.options.labels) {
        return Ok(entry);
    }

    let mut holders = Ok(Vec::new());
    if desired.state.is_running() {
        holders = addresses::holders(&loaded.spec, &context.registry);
    }
    let mut job = decide(file, loaded, record.as_ref(), context, warnings);
    match holders {
        Ok(holders) => entry.address_holders = holders,
        Err(error) => job.report.fail(error),
    }
    entry.job = Some(job);
    Ok(entry)
}

/// The VMs that this VM's file described earlier, and that the user has chosen to keep with
/// `--adopt`.
fn adopted_beside(record: &Record) -> Vec<VmId> {
    let mut ids = Vec::new();
    for hazard in &record.findings.accepted {
        if let Hazard::EarlierVm(id) = hazard {
            ids.push(*id);
        }
    }
    ids
}

fn fail_if_any(mut errors: Vec<Diagnostic>) -> Result<()> {
    if errors.is_empty() {
        return Ok(());
    }
    errors.push(Diagnostic::note("nothing was changed"));
    Err(Error::from_all(ErrorKind::Invalid, errors))
}

/// Fails each job whose address a VM outside this `sync` has, and sorts the jobs by name. Clashes
/// within the `sync` have been found from the manifests.
fn finish_jobs(jobs: Vec<(Job, Vec<Holder>)>, orphans: &[Orphan]) -> Vec<Job> {
    let mut within: HashSet<VmId> = jobs.iter().map(|(job, _)| job.report.id).collect();
    let pruned = orphans
        .iter()
        .filter(|orphan| orphan.report.action == Action::Prune);
    within.extend(pruned.map(|orphan| orphan.report.id));

    let mut finished = Vec::new();
    for (mut job, holders) in jobs {
        for holder in holders {
            if !within.contains(&holder.id) {
                job.report.errors.push(holder.conflict);
            }
        }
        if !job.report.has_failed() {
            for change in &job.unit_changes {
                job.report.notes.push(change.describe());
            }
        }
        finished.push(job);
    }
    finished.sort_by(|one, other| one.report.name.cmp(&other.report.name));
    finished
}

impl Plan<'_> {
    /// What would be done to each VM, in the order of their names.
    pub fn into_dry_run(self) -> Vec<VmReport> {
        let mut reports = self.unreadable;
        reports.extend(self.orphans.into_iter().map(|orphan| orphan.report));
        for mut job in self.jobs {
            for download in &job.downloads {
                job.report
                    .notes
                    .push(format!("sync fetches {}", download.url));
            }
            if let Some(outcome) = &job.report.outcome {
                for disk in &outcome.new_disks {
                    job.report.notes.push(format!("sync creates {disk}"));
                }
            }
            reports.push(job.report);
        }
        reports.sort_by(|one, other| one.name.cmp(&other.name));
        reports
    }
}

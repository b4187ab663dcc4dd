//! Takes what a planned VM needs from the host, in an order that is safe against a crash.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::history::Step;
use odorobo_model::plan::{DiskImage, Mode, Plan};
use odorobo_model::seed::Seed;

use super::planned::PlannedLaunch;
use super::prepared::PreparedVm;
use super::review::{Reviewed, review};
use crate::deadline::soon;
use crate::env::Environment;
use crate::identity;
use crate::logs::Logs;
use crate::registry::{Entry, Fenced, KnownDisk, Lease, Leniency, Record, Stored};
use crate::resources::{
    Holdings, Leftover, Resource, RuntimeFiles, SeedDisk, SeedSlot, VmContext, base_image, disk,
    disk_growth, disk_history, fetched_base,
};

/// Checks the host, and takes from it all that the planned VM needs.
///
/// If this fails, nothing is left of the attempt but the images that it fetched, and the disks that
/// it created or grew. Warnings are added either way.
pub fn acquire(
    mut planned: PlannedLaunch,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<PreparedVm> {
    let registry = planned.registry.clone();
    let id = planned.spec.id;
    if registry.check_fence(id, &planned.plan.mode)? == Fenced::ByUnfinishedRestore {
        registry.lock(id)?.finish_restore(warnings)?;
    }
    let record = match planned.record_if_read.take() {
        Some(record) => Some(record),
        None => registry.read(id)?.valid().cloned(),
    };
    fetch_images(&planned, record.as_ref(), env, warnings)?;
    let mut reviewed = review(&planned, record, env)?;
    let mut entry = registry.lock(id)?;
    if registry.check_fence(id, &planned.plan.mode)? == Fenced::ByUnfinishedRestore {
        entry.finish_restore(warnings)?;
    }
    if entry.stored().valid() != reviewed.earlier.as_ref() {
        // Another command has changed the VM meanwhile, perhaps from another file.
        reviewed = review(&planned, entry.stored().valid().cloned(), env)?;
    }
    let Reviewed {
        mut earlier,
        mut record,
        leniency,
        warnings: from_review,
    } = reviewed;

    let seed = planned.spec.take_seed();
    let held_files = std::mem::take(&mut planned.held_files);
    let disks_to_grow = planned.disks_to_grow(earlier.as_ref());
    let known_disks = earlier.as_ref().map(Record::disks).unwrap_or_default();
    let context = planned.context(&known_disks, env);
    let lease = take_lease(&entry, &context)?;
    warnings.extend(from_review);
    record.cid = entry.cid()?;
    if let Stored::Damaged(error) = entry.stored() {
        warnings.push(Diagnostic::warning(format!(
            "{}; it is written anew",
            error.cause()
        )));
        earlier = Some(record.clone());
    }
    let mut launch = PreparedVm {
        arguments: Vec::new(),
        record,
        mode: planned.plan.mode.clone(),
        config_to_create: None,
        holdings: Holdings {
            process_locks: vec![lease.process_lock],
            descriptors: held_files.into_iter().map(OwnedFd::from).collect(),
            ..Holdings::default()
        },
        lease: Some(Arc::new(lease.into())),
        config: planned.plan.config.clone(),
        registry: registry.clone(),
        earlier_record: earlier,
    };

    let acquisition = Acquisition {
        launch: &mut launch,
        entry: &mut entry,
        plan: &planned.plan,
        disks_to_grow,
        context: &context,
        warnings,
    };
    if let Err(error) = acquisition.acquire_all(seed, &leniency) {
        launch.undo_with(Ok(entry), warnings);
        return Err(error);
    }
    Ok(launch)
}

/// Downloads the base images that are missing. A download takes long, so the checks run first, in
/// case the start would be refused anyway. They run again afterwards, when they can look into the
/// images.
fn fetch_images(
    planned: &PlannedLaunch,
    record: Option<&Record>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let disks = &planned.plan.resources.disks;
    if disks
        .iter()
        .all(|disk| fetched_base::lacking(disk).is_none())
    {
        return Ok(());
    }
    let repeated_later = &mut Vec::new();
    identity::check(
        &planned.spec,
        record,
        planned.adopt,
        &planned.registry,
        repeated_later,
    )?;
    if let Some(refusal) = planned.rehearse(record, env, repeated_later).refusal {
        return Err(refusal);
    }
    fetched_base::fetch_all(disks, env, warnings)
}

fn take_lease(entry: &Entry<'_>, context: &VmContext<'_>) -> Result<Lease> {
    if let Some(lease) = entry.lease()? {
        return Ok(lease);
    }
    let id = context.id;
    // A child that another thread has forked holds a copy of an earlier launch's lease until its
    // exec. If no VMM's process owns the lease, wait a moment for such a copy to be closed.
    let lock = context.registry.lease(id);
    soon(|| Ok(lock.pid().is_some() || !lock.is_held()?))?;
    entry.lease()?.ok_or_else(|| {
        Error::conflict(format!(
            "the VM {} is already running",
            context.registry.describe(id)
        ))
        .fix(format!(
            "`ch-odorobo apply` re-syncs it, and `ch-odorobo stop {id}` stops it"
        ))
    })
}

/// A launch that has its lease, and is taking the rest.
struct Acquisition<'a, 'registry> {
    launch: &'a mut PreparedVm,
    entry: &'a mut Entry<'registry>,
    plan: &'a Plan,
    disks_to_grow: Vec<(&'a DiskImage, u64)>,
    context: &'a VmContext<'a>,
    warnings: &'a mut Vec<Diagnostic>,
}

impl Acquisition<'_, '_> {
    /// The record is committed before anything that `rm` needs the record to find. Disks come last,
    /// because nothing undoes their creation or their growth.
    fn acquire_all(mut self, seed: Option<Seed>, leniency: &Leniency) -> Result<()> {
        let plan = self.plan;
        let context = self.context;
        let resources = &plan.resources;
        RuntimeFiles {
            folder: &resources.folder,
            sockets: &resources.sockets,
        }
        .acquire(context, &mut self.launch.holdings)?;
        self.reserve_disks(leniency)?;

        let mut cid = None;
        if let Some(request) = &resources.cid {
            let assigned = self.entry.assign(request.exactly, self.warnings);
            cid = Some(assigned.map_err(|error| error.at(request.place.clone()))?);
            self.launch.record.cid = cid;
        }
        remove_dropped_taps(self.entry, &self.launch.record, plan)?;
        let new_disks: Vec<_> = resources
            .disks
            .iter()
            .filter(|image| disk::is_to_be_created(image))
            .collect();
        if let Some(earlier) = &self.launch.earlier_record {
            let instance_id = self.launch.record.applied.instance_id();
            if !new_disks.is_empty() || earlier.applied.instance_id() != instance_id {
                context.registry.forget_host_keys(context.id);
            }
        }
        if new_disks.is_empty() {
            self.entry.commit(&self.launch.record, self.warnings)?;
        } else {
            let record = before_creating(&new_disks, &self.launch.record, context);
            self.entry.commit(&record, self.warnings)?;
        }

        // A VM that resumes brings its own configuration, which may turn Landlock on.
        let for_landlock = plan.config.landlock || plan.mode.resumes();
        let holdings = &mut self.launch.holdings;
        SeedDisk {
            slot: SeedSlot::of(&resources.folder),
            seed,
            for_landlock,
        }
        .acquire(context, holdings)?;
        for tap in &resources.taps {
            tap.acquire(context, holdings)?;
        }
        for passt in &resources.passts {
            passt.acquire(context, holdings)?;
        }
        for image in &new_disks {
            self.create_disk(image)?;
        }
        for (image, bytes) in &self.disks_to_grow {
            self.warnings
                .push(disk_growth::grow_offline(image, *bytes, context.env)?);
            let record = &mut self.launch.record;
            record.note_growth(&image.storage.id, image.storage.size);
            // The launched manifest already has this size, so no separate note of it is needed.
            record.findings.disk_sizes.remove(&*image.storage.id);
        }
        if !new_disks.is_empty() || !self.disks_to_grow.is_empty() {
            self.entry.commit(&self.launch.record, self.warnings)?;
        }

        let logs = Logs::of(&self.launch.record);
        logs.create_chosen_folder()?;
        if let Err(error) = self.begin_logs(logs) {
            let message = format!("the logs of this run may be incomplete: {}", error.cause());
            let fix = "make room in that folder, and restart the VM when it suits";
            self.warnings.push(Diagnostic::warning(message).fix(fix));
        }
        self.launch.arguments = plan.arguments(cid);
        if plan.mode == Mode::Create {
            self.launch.config_to_create = Some(plan.config_with(cid));
        }
        Ok(())
    }

    /// Sets the last run's logs aside, and notes what this start has done.
    fn begin_logs(&mut self, logs: Logs) -> Result<()> {
        let launch = &mut *self.launch;
        let earlier = launch
            .earlier_record
            .as_ref()
            .map_or(logs.clone(), Logs::of);
        logs.take_over(&earlier)?;
        launch.holdings.leftovers.push(Leftover::NewLogs {
            folder: launch.record.launched.folder.clone(),
            logs: Box::new(logs.clone()),
            earlier: Box::new(earlier),
        });
        let mut steps = Vec::new();
        if self.plan.resources.cid.is_some()
            && let Some(cid) = launch.record.cid
        {
            steps.push(Step::CidLeased(cid));
        }
        if let Some(seed) = &launch.record.launched.seed {
            steps.push(Step::SeedBuilt(seed.digest));
        }
        logs.note_start(steps)
    }

    /// Checks that no other process has the disks, and keeps others from writing their bases.
    fn reserve_disks(&mut self, leniency: &Leniency) -> Result<()> {
        // The source of a migration still has its disks open.
        if !matches!(self.plan.mode, Mode::Incoming(_)) {
            for image in &self.plan.resources.disks {
                disk::check_unused(image)?;
            }
        }
        let disks = self.launch.record.disks();
        for base in disks.into_iter().filter_map(|disk| disk.base) {
            // If sharing this base has been accepted, it is not locked. The lock would stop the VM
            // that writes the base, which could start before the upgrade.
            if !leniency.accepts_sharing_of(&base.path) {
                let lock = base_image::lock(&base.path)?;
                self.launch.holdings.descriptors.push(lock.into());
            }
        }
        Ok(())
    }

    fn create_disk(&mut self, image: &DiskImage) -> Result<()> {
        image.acquire(self.context, &mut self.launch.holdings)?;
        self.warnings
            .push(disk_history::announce_creation(image, self.context));
        if let Some(disk) = disk_at(&mut self.launch.record, image) {
            disk.location = disk_history::locate(&image.path);
        }
        // If the start is undone, the new disk stays and the earlier record comes back. What that
        // record says about the base does not apply to the new disk.
        if let Some(earlier) = &mut self.launch.earlier_record
            && let Some(disk) = disk_at(earlier, image)
        {
            disk.base = None;
        }
        Ok(())
    }
}

fn disk_at<'a>(record: &'a mut Record, image: &DiskImage) -> Option<&'a mut KnownDisk> {
    let disks = record.findings.disks.as_mut()?;
    disks.iter_mut().find(|disk| disk.path == image.path)
}

/// The record to commit before `new_disks` are created, in case this process is killed. It omits
/// those disks. If one of them replaces a disk that has vanished, the vanished disk stays on
/// record, so that the next start warns about it too.
fn before_creating(new_disks: &[&DiskImage], record: &Record, context: &VmContext<'_>) -> Record {
    let mut disks = record.disks();
    for image in new_disks {
        disks.retain(|disk| disk.path != image.path);
        if let Some(gone) = context.known_disk(&image.path) {
            disks.push(KnownDisk {
                base: None,
                ..gone.clone()
            });
        }
    }
    let mut record = record.clone();
    record.findings.disks = Some(disks);
    record
}

/// Removes the taps of NICs that the manifest no longer has. A VM that is new, or that starts as
/// it did the last time, has none.
fn remove_dropped_taps(entry: &Entry<'_>, record: &Record, plan: &Plan) -> Result<()> {
    let is_new = matches!(entry.stored(), Stored::Absent);
    let stored = entry.stored().valid();
    let has_same_nics =
        |stored: &Record| stored.launched == record.launched && stored.findings.live.nics.is_none();
    if is_new || stored.is_some_and(has_same_nics) {
        return Ok(());
    }
    let kept = plan
        .resources
        .taps
        .iter()
        .map(|tap| tap.name.clone())
        .collect();
    Leftover::TapsExcept(record.id, kept).remove()
}

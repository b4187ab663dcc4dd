//! Takes what a planned VM needs from the host, in an order that is safe against a crash.

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::{Mode, Plan, Sockets};
use odorobo_model::seed::Seed;
use odorobo_model::values::Cid;

use super::checks;
use super::command_line::Request;
use super::planned::PlannedLaunch;
use super::prepared::Launch;
use crate::env::Environment;
use crate::registry::{Applied, Entry, Launched, Lease, Record, Stored};
use crate::resources::{
    Holdings, Leftover, Resource, RuntimeFiles, SeedDisk, SeedSlot, VmContext, disk,
};

/// Does all that comes before the VMM: it plans, checks the host, and acquires.
///
/// `terminal` says whether the guest's console is to go to the user's terminal. If this fails,
/// nothing is left of the attempt but any disks that it created. Warnings are added either way.
pub fn prepare(
    request: &Request,
    terminal: bool,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Launch> {
    let mut planned = PlannedLaunch::new(request, terminal, env, warnings)?;
    let registry = planned.registry.clone();
    let context = VmContext {
        id: planned.spec.id,
        has_seed: planned.spec.seed.is_some(),
        registry: &registry,
        env,
    };
    checks::check(&planned, &context)?;

    let mut entry = registry.lock(context.id)?;
    let lease = take_lease(&entry, &context)?;
    let record = new_record(&planned, request, entry.cid()?);
    let earlier_record = match entry.stored() {
        Stored::Absent => None,
        Stored::Valid(earlier) => Some(Record::clone(earlier)),
        Stored::Damaged(error) => {
            warnings.push(Diagnostic::warning(format!(
                "{}; it is written anew",
                error.cause()
            )));
            Some(record.clone())
        }
    };
    let mut launch = Launch {
        arguments: Vec::new(),
        record,
        mode: planned.plan.mode.clone(),
        config_to_create: None,
        holdings: Holdings {
            process_locks: vec![lease.process_lock],
            descriptors: vec![lease.into()],
            leftovers: Vec::new(),
        },
        users_descriptors: planned.plan.config.descriptors(),
        registry: registry.clone(),
        earlier_record,
    };

    let seed = planned.spec.take_seed();
    if let Err(error) = acquire_all(
        &mut launch,
        &mut entry,
        &planned.plan,
        seed,
        &context,
        warnings,
    ) {
        launch.undo_with(Ok(entry), warnings);
        return Err(error);
    }
    Ok(launch)
}

fn take_lease(entry: &Entry<'_>, context: &VmContext<'_>) -> Result<Lease> {
    let id = context.id;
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

/// The record of this start, with the CID that the VM has had so far.
fn new_record(planned: &PlannedLaunch, request: &Request, cid: Option<Cid>) -> Record {
    let spec = &planned.spec;
    let resources = &planned.plan.resources;
    let applied = Applied::of(spec);
    Record {
        id: spec.id,
        name: spec.desired.metadata.name.to_string(),
        cid,
        launched: Launched {
            manifest: spec.effective(),
            flags: request.options.stock_flags.to_arguments(),
            folder: resources.folder.clone(),
            sockets: Sockets {
                api: planned.api_socket(),
                ..resources.sockets.clone()
            },
            seed: applied.seed.clone(),
            resumed: planned.plan.mode.resumes(),
        },
        applied,
    }
}

/// The record is committed before anything that `rm` needs the record to find. Disks come last,
/// because nothing undoes their creation.
fn acquire_all(
    launch: &mut Launch,
    entry: &mut Entry<'_>,
    plan: &Plan,
    seed: Option<Seed>,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let resources = &plan.resources;
    let holdings = &mut launch.holdings;
    RuntimeFiles {
        folder: &resources.folder,
        sockets: &resources.sockets,
    }
    .acquire(context, holdings)?;
    // The source of a migration still has its disks open.
    if !matches!(plan.mode, Mode::Incoming(_)) {
        for image in &resources.disks {
            disk::check_unused(image)?;
        }
    }

    let mut cid = None;
    if let Some(request) = &resources.cid {
        let assigned = entry.assign(request.exactly, warnings);
        cid = Some(assigned.map_err(|error| error.at(request.place.clone()))?);
        launch.record.cid = cid;
    }
    remove_dropped_taps(entry, &launch.record, plan)?;
    entry.commit(&launch.record)?;

    // A VM that resumes brings its own configuration, which may turn Landlock on.
    let for_landlock = plan.config.landlock || plan.mode.resumes();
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
    for image in &resources.disks {
        image.acquire(context, holdings)?;
    }

    launch.arguments = plan.arguments(cid);
    if plan.mode == Mode::Create {
        launch.config_to_create = Some(plan.config_with(cid));
    }
    Ok(())
}

/// Removes the taps of NICs that the manifest no longer has. A VM that is new, or that starts as
/// it did the last time, has none.
fn remove_dropped_taps(entry: &Entry<'_>, record: &Record, plan: &Plan) -> Result<()> {
    let is_new = matches!(entry.stored(), Stored::Absent);
    if is_new || entry.stored().valid() == Some(record) {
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

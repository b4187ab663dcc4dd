//! The steps of a migration on its source.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::{Departure, Fence, Registry, Ticket};
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::handover::Handover;
use super::offer::{Agreed, Proposal};
use super::options::{Migrated, Options};
use super::settle::settle_earlier;
use super::ssh::Target;
use super::transfer::Migration;
use crate::machine::{Machine, Named, resolve_even_if_removed};
use crate::ops::random::random;
use crate::ops::tally::{Meter, Tally};

const WAIT_SECONDS: u64 = 60;

/// Moves the VM to another host, or settles an earlier migration that has no outcome yet.
/// `announce` is given the warnings of the checks, before anything is moved.
pub fn migrate(
    vm: Named<'_>,
    options: &Options,
    announce: &dyn Fn(&[Diagnostic]),
    meter: Meter<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Migrated> {
    let registry = Registry::open(&env.dirs()?)?;
    let id = resolve_even_if_removed(&registry, vm, env, warnings)?;
    let mut _lock = None;
    if !options.dry_run {
        _lock = Some(registry.lock_disks(id, Deadline::in_seconds(1))?);
        if let Some(migrated) = settle_earlier(&registry, id, options, env, warnings)? {
            return Ok(migrated);
        }
    }
    registry.check_is_here(id)?;
    let mut machine = Machine::with_id(&registry, id)
        .map_err(|error| error.fix("start it here first, with `ch-odorobo run`"))?;
    let handover = Handover {
        registry: &registry,
        id,
        departure: Departure {
            name: machine.record.name.clone(),
            host: options.host.clone(),
            ticket: Ticket(random()?),
            resumes: true,
            left_behind: Vec::new(),
        },
        env,
    };
    if !options.dry_run {
        // From here on nothing starts the VM or changes it, so the checks stay true.
        let entry = registry.lock(id)?;
        entry.check_owner()?;
        entry.finish_restore(warnings)?;
        handover.set_fence(Fence::Leaving)?;
        machine = Machine::with_id(&registry, id)?;
    }

    let checked = check(&machine, &handover, options, meter, warnings);
    if checked.is_err() && !options.dry_run {
        registry.set_fence(id, None)?;
    }
    let (target, agreed, tally) = checked?;
    announce(&std::mem::take(warnings));
    let mut migration = Migration {
        migrated: Migrated::new(id, machine.name()),
        machine: &machine,
        handover,
        target,
        tally,
        warnings,
    };
    migration.migrated.copied = agreed
        .to_copy
        .iter()
        .map(|file| file.path.clone())
        .collect();
    if options.dry_run {
        migration.migrated.is_running = !agreed.stays_stopped;
        return Ok(migration.migrated);
    }
    if options.offline {
        migration.run_offline(&agreed, vm, options)?;
    } else {
        migration.run_live(&agreed, options)?;
    }
    migration
        .handover
        .release(&mut migration.migrated, migration.warnings);
    Ok(migration.migrated)
}

fn check<'a>(
    machine: &Machine,
    handover: &Handover<'_>,
    options: &Options,
    meter: Meter<'a>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Target, Agreed, Tally<'a>)> {
    if !options.dry_run {
        machine.await_release(Deadline::in_seconds(WAIT_SECONDS), &mut |_| {})?;
    }
    let proposal = Proposal::new(
        machine,
        handover.departure.ticket,
        options,
        handover.env,
        warnings,
    )?;
    let mut target = Target::connect(&options.host, handover.env)?;
    let tally = Tally::new(meter)?;
    let agreed = proposal.agree(&mut target, &tally, warnings)?;
    Ok((target, agreed, tally))
}

//! Makes the changes that `apply` can make to a running VM, and records the manifest as applied.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::identity;
use odorobo_host::launch::PlannedLaunch;
use odorobo_host::registry::{Applied, Record, Registry, Sources};
use odorobo_host::resources::{
    addresses, describe_new, disk_growth, fetched_base, is_to_be_created, presence, unmet_fields,
};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::diff::{Change, Class, Wanted};
use odorobo_model::spec::Spec;

use super::keys::Keys;
use super::live::{self, LiveVm};
use super::observe::{self, API_SECONDS, LockedVm};
use super::options::Options;
use super::outcome::{Action, Outcome, SeedDigests, SeedEdit};
use super::settle::settle;
use super::{remarks, repair, restarts};
use crate::machine::{Machine, Progress};
use crate::ops::edits::{self, Classed, Edit, State};

/// Compares the VM with `spec`, records the manifest as applied, and does what needs no reboot.
///
/// If the VM is registered, it is returned too, so that the caller can reboot it.
pub fn apply(
    spec: Spec,
    sources: Option<Sources>,
    options: Options,
    env: &Environment,
    progress: Progress<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Outcome, Option<Machine>)> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let vm = observe::observe(&registry, spec.id)?;
    registry.check_is_here(spec.id)?;
    let record = vm.as_ref().map(|vm| &vm.machine.record);
    if record.is_none() {
        presence::check_not_unregistered(spec.id, &registry, &dirs)?;
    }
    if !options.is_part_of_sync {
        identity::check(&spec, record, options.adopt, &registry, warnings)?;
    }
    let mut planned = observe::plan(spec, vm.as_ref(), &dirs)?;
    warnings.extend_from_slice(&planned.plan.warnings);

    let mut outcome = empty_outcome(&planned.spec, options);
    report_next_start(&planned, record, env, &mut outcome, warnings);
    if !options.is_part_of_sync
        && let Err(conflict) = addresses::check(&planned.spec, &registry, warnings)
    {
        // A running guest would take the address at its next reboot, where nothing checks it.
        if vm.as_ref().is_some_and(|vm| vm.vmm.is_up()) {
            return Err(conflict);
        }
        outcome.start_obstacles.extend(conflict.into_diagnostics());
    }
    let Some(mut vm) = vm else {
        return Ok((outcome, None));
    };
    if !options.dry_run {
        vm.entry.check_owner()?;
    }

    repair::repair(&mut vm, &planned, &mut outcome)?;
    let keys = Keys::of(&vm, &planned.spec, options);
    let changes = compare(&vm, &planned, &keys, &mut outcome)?;
    report_changes(&vm, &mut planned.spec, &changes, &mut outcome);
    let may_unplug = options.live.is_some_and(|live| live.unplug);
    outcome.awaits_unplug = !may_unplug && changes.iter().any(Classed::is_live_removal);

    let mut record = applied_record(&vm, &planned.spec, &outcome);
    record.findings.sources = sources;
    keys.store_in(&mut record);
    report_record(&vm.machine.record, &record, &planned.spec, &mut outcome);
    outcome.notes.extend(keys.notes(&planned.spec, options));
    outcome.keys_go_live = keys.are_owed();
    outcome.changes_record =
        record != vm.machine.record || !record.findings.live.unplugged.is_empty();
    if !options.dry_run {
        execute(&mut vm, &mut planned, record, &mut outcome, warnings)?;
    }

    let mut edits = Vec::new();
    for classed in changes {
        if let Some(edit) = edits::describe(&classed) {
            edits.push((classed.change, edit));
        }
    }
    if let Some(live) = options.live {
        let mut vm = LiveVm {
            locked: &mut vm,
            planned: &planned,
            env,
            may_unplug: live.unplug,
            warnings,
        };
        if options.dry_run {
            live::rehearse(&vm, &mut edits);
        } else {
            live::make(&mut vm, &mut edits, Deadline::after(live.timeout), progress)?;
        }
    }
    outcome.add_edits(edits.into_iter().map(|(_, edit)| edit));
    if outcome.running {
        for edit in &outcome.edits {
            if edit.state == State::Done {
                vm.machine.note_step(edit.as_step());
            }
        }
    }
    Ok((outcome, Some(vm.machine)))
}

fn empty_outcome(spec: &Spec, options: Options) -> Outcome {
    Outcome {
        id: spec.id,
        name: spec.desired.metadata.name.to_string(),
        dry_run: options.dry_run,
        live: options.live.is_some(),
        running: false,
        action: Action::None,
        seeds: SeedDigests {
            desired: spec.seed.as_ref().map(|seed| seed.summary.digest),
            staged: None,
            booted: None,
        },
        seed_edit: None,
        reboot_required: false,
        reboot_obstacle: None,
        updated: Vec::new(),
        repaired: Vec::new(),
        edits: Vec::new(),
        keys_go_live: false,
        restart_for_faults: Vec::new(),
        restart_for_edits: Vec::new(),
        unmet_fields: Vec::new(),
        not_repaired: Vec::new(),
        without_effect: Vec::new(),
        start_obstacles: Vec::new(),
        notes: Vec::new(),
        risks: Vec::new(),
        new_disks: Vec::new(),
        downloads: Vec::new(),
        lacks_guest: false,
        awaits_unplug: false,
        changes_record: false,
    }
}

/// Adds to `outcome` what the VM's next start would refuse, fetch or create, and the disks that it
/// would leave unlike their manifest.
fn report_next_start(
    planned: &PlannedLaunch,
    record: Option<&Record>,
    env: &Environment,
    outcome: &mut Outcome,
    warnings: &mut Vec<Diagnostic>,
) {
    let rehearsal = planned.rehearse(record, env, warnings);
    match rehearsal.refusal {
        Some(refusal) => outcome.start_obstacles = refusal.into_diagnostics(),
        None => outcome.notes.extend_from_slice(&rehearsal.replacements),
    }
    outcome.risks = [rehearsal.replacements, rehearsal.risks].concat();
    for image in &planned.plan.resources.disks {
        outcome.unmet_fields.extend(unmet_fields(image, record));
        if let Some(download) = fetched_base::lacking(image) {
            outcome.downloads.push(download.clone());
        }
        if is_to_be_created(image) {
            outcome.new_disks.push(describe_new(image));
        }
    }
    outcome
        .edits
        .extend(outcome.unmet_fields.iter().map(remarks::unmet_edit));
}

/// What differs between the VM and the plan. For a VM that is not running only the SSH keys can
/// differ, since its next start applies everything else.
fn compare(
    vm: &LockedVm<'_>,
    planned: &PlannedLaunch,
    keys: &Keys,
    outcome: &mut Outcome,
) -> Result<Vec<Classed>> {
    let record = Some(&vm.machine.record);
    if !vm.vmm.is_up() {
        for (image, bytes) in planned.disks_to_grow(record) {
            let note = Diagnostic::note(format!(
                "the next start grows {} to {bytes} bytes",
                image.path.display()
            ));
            outcome.notes.push(note.at(image.place.clone()));
        }
        return Ok(Vec::from_iter(keys.change_while_stopped()));
    }
    let spec = &planned.spec;
    let disks = planned.plan.resources.disks.iter();
    let growths: Vec<_> = disks
        .filter_map(|disk| disk_growth::wanted(disk, record))
        .collect();
    let wanted = Wanted {
        desired: &spec.desired,
        config: &planned.plan.config_with(planned.predict_cid()?),
        seed: spec.seed.as_ref().map(|seed| &seed.summary),
        growths: &growths,
        keys: &keys.changes,
        keys_go_live: keys.are_owed(),
    };
    Ok(edits::classed_changes(
        &vm.machine,
        &vm.vmm,
        &vm.seeds,
        wanted,
    ))
}

/// Fills in what `changes` mean for the VM's seed, and which of them need a restart or have no
/// effect.
fn report_changes(vm: &LockedVm<'_>, spec: &mut Spec, changes: &[Classed], outcome: &mut Outcome) {
    let has = |change| changes.iter().any(|classed| classed.change == change);
    outcome.running = vm.vmm.is_up();
    outcome.lacks_guest = vm.will_have_no_guest(&spec.desired);
    outcome.seeds.staged = vm.seeds.staged_digest();
    outcome.seeds.booted = vm.seeds.booted_digest();
    outcome.reboot_required = has(Change::BootSeed);
    if has(Change::StageSeed) {
        outcome.action = Action::Stage;
    }
    // A running guest that needs no reboot has all that the seed would give it.
    if outcome.reboot_required || !vm.vmm.has_guest() || vm.seeds.is_unplugged {
        outcome.seed_edit = seed_edit(vm, spec);
    }

    // Without --live, a restart is what makes the live changes too.
    let is_left = |classed: &&Classed| !outcome.live || classed.verdict.class != Class::Live;
    let left: Vec<_> = changes.iter().filter(is_left).collect();
    outcome.restart_for_edits = restarts::describe(&left, vm.vmm.info().is_some());
    outcome.without_effect = remarks::edits_without_effect(changes, spec);
}

/// Reports what comes of replacing the record `before` with `after`.
fn report_record(before: &Record, after: &Record, spec: &Spec, outcome: &mut Outcome) {
    for field in remarks::updated_fields(before, after) {
        let (_, name) = edits::describe_field(&field);
        outcome.updated.push(name);
        outcome.edits.push(Edit {
            state: if outcome.dry_run {
                State::Planned
            } else {
                State::Done
            },
            ..edits::edit_of_field(&field)
        });
    }
    outcome.notes.extend(remarks::about_the_agent(after, spec));
}

/// How the manifest's seed differs from the one that the guest last had. The tasks move out of
/// `spec`.
fn seed_edit(vm: &LockedVm<'_>, spec: &mut Spec) -> Option<SeedEdit> {
    let after = &spec.seed.as_ref()?.summary;
    let launched = vm.machine.record.launched.seed.as_ref()?;
    let before = if vm.vmm.has_guest() {
        vm.seeds.booted.as_ref()
    } else {
        Some(launched)
    };
    if before.is_some_and(|before| before.digest == after.digest) {
        return None;
    }
    let mut tasks = std::mem::take(&mut spec.tasks);
    // The configs share the payloads' bytes. If they were kept, those bytes would have to be copied
    // to write the image.
    for task in tasks.values_mut() {
        task.configs.clear();
    }
    Some(SeedEdit {
        before: before.cloned(),
        after: after.clone(),
        tasks,
        on_change: spec.desired.cloud_init.as_ref()?.on_change,
    })
}

/// The VM's record once `spec` has been applied.
fn applied_record(vm: &LockedVm<'_>, spec: &Spec, outcome: &Outcome) -> Record {
    let mut record = vm.machine.record.clone();
    record.name = spec.desired.metadata.name.to_string();
    record.applied = Applied::of(spec);
    if spec.desired != record.launched.manifest.desired {
        record.applied.desired = Some(spec.desired.clone());
    }
    let present_port = vm.machine.agent_port();
    if outcome.reboot_required && present_port != record.applied.agent_port {
        record.applied.agent_port_until_reboot = present_port;
    }
    record.findings.live = vm.machine.live_changes();
    record
}

/// Stages the new seed, and stores the record. This comes before any key is revoked in the guest,
/// so that no boot can bring that key back.
fn execute(
    vm: &mut LockedVm<'_>,
    planned: &mut PlannedLaunch,
    mut record: Record,
    outcome: &mut Outcome,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    warnings.extend(identity::note_of_new_file(
        &planned.spec,
        &vm.machine.record,
    ));
    if let Some(info) = vm.vmm.info() {
        settle(&mut record, info, planned, warnings);
    }
    if outcome.action == Action::Stage
        && let Some(seed) = planned.spec.take_seed()
    {
        vm.machine.stage_seed(seed)?;
        outcome.seeds.staged = outcome.seeds.desired;
    }
    if record.applied.instance_id() != vm.machine.record.applied.instance_id() {
        vm.machine.registry.forget_host_keys(record.id);
    }
    vm.entry.commit(&record, warnings)?;
    vm.machine.record = record;
    if outcome.seeds.staged.is_some() {
        prune_seeds(&vm.machine)?;
    }
    Ok(())
}

/// Removes the seeds that nothing needs. The caller has locked the VM's entry.
pub(super) fn prune_seeds(machine: &Machine) -> Result<()> {
    // A boot opens the seed's image a moment before it locks it. The VMM does not answer while it
    // boots, so an answer shows that no boot is between those two steps.
    if machine.vmm(Deadline::in_seconds(API_SECONDS))?.is_up() {
        machine.seed_slot().prune()?;
    }
    Ok(())
}

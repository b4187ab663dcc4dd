//! Makes the changes that `apply` can make to a running VM, and records the manifest as applied.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::identity::{self, Adopt};
use odorobo_host::launch::PlannedLaunch;
use odorobo_host::registry::{Applied, Record, Registry, Sources};
use odorobo_host::resources::{presence, unmet_fields};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::diff::Change;
use odorobo_model::spec::Spec;

use super::observe::{self, API_SECONDS, LockedVm};
use super::outcome::{Action, Outcome, SeedDigests, SeedEdit};
use super::{remarks, repair, restarts};
use crate::machine::Machine;

/// What the user has said beside naming the manifest.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub adopt: Adopt,
    /// The keys that have left the manifest have been removed from the guest too.
    pub forget_removed_keys: bool,
}

/// Compares the VM with `spec`, does what needs no reboot, and records the manifest as applied.
///
/// The VM is returned too if the host knows it, for a reboot to follow.
pub fn apply(
    spec: Spec,
    sources: Option<Sources>,
    options: Options,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Outcome, Option<Machine>)> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let vm = observe::observe(&registry, spec.id)?;
    let record = vm.as_ref().map(|vm| &vm.machine.record);
    if record.is_none() {
        presence::check_not_unregistered(spec.id, &registry, &dirs)?;
    }
    identity::check(&spec, record, options.adopt, &registry, warnings)?;
    let mut planned = observe::plan(spec, vm.as_ref(), &dirs)?;
    warnings.extend_from_slice(&planned.plan.warnings);

    let mut outcome = nothing_to_do(&planned.spec, options.dry_run);
    look_ahead(&planned, record, env, &mut outcome, warnings);
    let Some(mut vm) = vm else {
        return Ok((outcome, None));
    };
    if !options.dry_run {
        vm.entry.check_owner()?;
    }

    repair::repair(&mut vm, &planned.spec, &mut outcome)?;
    compare(&vm, &mut planned, &mut outcome)?;

    let mut record = applied_record(&vm, &planned.spec, options, &outcome);
    record.findings.sources = sources;
    outcome.updated = remarks::updated_fields(&vm.machine.record, &record);
    outcome
        .notes
        .extend(remarks::about_the_guest(&record, &planned.spec));
    if !options.dry_run {
        execute(&mut vm, planned.spec, &record, &mut outcome, warnings)?;
    }
    Ok((outcome, Some(vm.machine)))
}

fn nothing_to_do(spec: &Spec, dry_run: bool) -> Outcome {
    Outcome {
        id: spec.id,
        name: spec.desired.metadata.name.to_string(),
        dry_run,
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
        restart_required: Vec::new(),
        not_applied: Vec::new(),
        start_obstacles: Vec::new(),
        notes: Vec::new(),
    }
}

/// Finds what the VM's next start would refuse, or would leave as it is.
fn look_ahead(
    planned: &PlannedLaunch,
    record: Option<&Record>,
    env: &Environment,
    outcome: &mut Outcome,
    warnings: &mut Vec<Diagnostic>,
) {
    match planned.rehearse(record, env, warnings) {
        Ok(replacements) => outcome.notes.extend(replacements),
        Err(error) => outcome.start_obstacles = error.into_diagnostics(),
    }
    for image in &planned.plan.resources.disks {
        outcome.not_applied.extend(unmet_fields(image, record));
    }
}

fn compare(vm: &LockedVm<'_>, planned: &mut PlannedLaunch, outcome: &mut Outcome) -> Result<()> {
    let changes = vm.compare(planned)?;
    outcome.running = vm.vmm.is_up();
    outcome.seeds.staged = vm.seeds.staged_digest();
    outcome.seeds.booted = vm.seeds.booted_digest();
    outcome.seed_edit = seed_edit(vm, &mut planned.spec);
    outcome.reboot_required = changes.contains(&Change::BootSeed);
    if changes.contains(&Change::StageSeed) {
        outcome.action = Action::Stage;
    }
    outcome
        .restart_required
        .extend(restarts::describe(&changes, vm.vmm.info().is_some()));
    outcome
        .notes
        .extend(remarks::edits_without_effect(&changes, &planned.spec));
    Ok(())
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
    // These share the payloads' bytes, which would then have to be copied into the image.
    for task in tasks.values_mut() {
        task.configs.clear();
    }
    Some(SeedEdit {
        before: before.cloned(),
        after: after.clone(),
        tasks,
    })
}

/// The VM's record once `spec` has been applied.
fn applied_record(vm: &LockedVm<'_>, spec: &Spec, options: Options, outcome: &Outcome) -> Record {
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

    let mut public_keys = record.public_keys();
    if options.forget_removed_keys {
        public_keys.keep_only(&spec.public_keys);
    }
    // A VM that is not running gets its keys at its next start.
    if vm.vmm.is_up() {
        public_keys.add(&spec.public_keys);
    }
    record.findings.public_keys = Some(public_keys);
    record
}

fn execute(
    vm: &mut LockedVm<'_>,
    mut spec: Spec,
    record: &Record,
    outcome: &mut Outcome,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    warnings.extend(identity::note_of_new_file(&spec, &vm.machine.record));
    if outcome.action == Action::Stage
        && let Some(seed) = spec.take_seed()
    {
        vm.machine.seed_slot().stage(seed)?;
        outcome.seeds.staged = outcome.seeds.desired;
    }
    if record.applied.instance_id() != vm.machine.record.applied.instance_id() {
        vm.machine.registry.forget_host_keys(record.id);
    }
    vm.entry.commit(record, warnings)?;
    if outcome.seeds.staged.is_some() {
        prune_seeds(&vm.machine)?;
    }
    Ok(())
}

/// Removes the seeds that nothing needs. The caller has locked the VM's entry.
pub(super) fn prune_seeds(machine: &Machine) -> Result<()> {
    // The VMM does not answer while it boots. So its answer shows that no boot has opened an image
    // and has yet to lock it.
    if machine.vmm(Deadline::in_seconds(API_SECONDS))?.is_up() {
        machine.seed_slot().prune()?;
    }
    Ok(())
}

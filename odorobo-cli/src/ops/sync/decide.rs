//! Looks at one VM, and decides what is to be done to it.

use odorobo_host::registry::{Fence, Record};
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::diff::{Class, DiskField, Field, edits_between};
use odorobo_model::manifest::ApplyMode;
use odorobo_model::spec::{EffectiveDesired, Spec};

use super::context::{Context, LoadedManifest, ManifestFile, Run};
use super::job::{Job, RollTurn, Step};
use super::power;
use super::report::{Action, Awaited, VmReport};
use crate::machine::Machine;
use crate::ops::apply::Outcome;
use crate::ops::edits::{Edit, State, edit_of_field};
use crate::vmm_program::VmmProgram;

/// What a running VM needs that cannot be done live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Reboot,
    Restart,
}

impl Need {
    pub fn of(outcome: &Outcome, lacks_credential: bool) -> Self {
        if !outcome.running {
            return Self::Nothing;
        }
        if lacks_credential || outcome.needs_restart() {
            return Self::Restart;
        }
        if outcome.reboot_required {
            return Self::Reboot;
        }
        Self::Nothing
    }
}

/// Plans the work for one VM. If the VM cannot be observed, or its step would be refused, the job
/// is marked as failed.
pub fn decide(
    file: ManifestFile,
    loaded: LoadedManifest,
    record: Option<&Record>,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Job {
    let spec = &loaded.spec;
    let name = spec.desired.metadata.name.to_string();
    let mut job = Job {
        report: VmReport::new(spec.id, name, spec.origin.path.clone()),
        file,
        sources: loaded.sources.clone(),
        step: Step::Nothing,
        downloads: Vec::new(),
        unit_changes: Vec::new(),
        roll: None,
    };
    if let Err(error) = fill_in(&mut job, loaded, record, context, warnings) {
        job.report.fail(error);
    }
    job
}

fn fill_in(
    job: &mut Job,
    loaded: LoadedManifest,
    record: Option<&Record>,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    if is_elsewhere(job, context)? {
        return Ok(());
    }
    let desired = loaded.spec.desired.clone();
    let lacks_credential = !loaded.spec.missing.is_empty();
    let is_wanted = desired.state.is_running();
    let may_reboot = context.options.restart || reboots_by_itself(&loaded.spec);
    if is_wanted && context.registry.is_mid_roll(job.report.id)? {
        if may_reboot {
            job.roll = Some(RollTurn::Unfinished);
        }
        job.report.pending.push(Awaited::Wellness);
    }

    let (mut outcome, machine) = context.apply(loaded, Run::Dry, warnings)?;
    job.unit_changes =
        power::unit_changes(job.file.unit.as_ref(), is_wanted, machine.as_ref(), context);
    if !is_wanted {
        if let Some(record) = record {
            job.report.edits_for_next_start =
                edits_of_fields(record.desired(), &desired, lacks_credential);
        }
        decide_for_stopped(job, &outcome);
        return Ok(());
    }

    let need = Need::of(&outcome, lacks_credential);
    let is_to_start = !outcome.running || outcome.lacks_guest;
    // A refusal is returned only at the end, so that the report still shows what was planned.
    let refusals = check_refusals(&mut outcome, is_to_start);
    job.downloads = std::mem::take(&mut outcome.downloads);
    if is_to_start {
        job.step = Step::Start;
        job.report.action = Action::Start;
        if !outcome.running
            && let Some(record) = record
        {
            // `apply` lists only the live edits of a stopped VM, since a start makes all others.
            // The plan of a `sync` shows those others too.
            let mut edits = edits_of_fields(
                &record.launched.manifest.desired,
                &desired,
                lacks_credential,
            );
            edits.retain(|edit| edit.class != Class::Live);
            outcome.add_edits(edits);
        }
    } else {
        decide_for_running(job, &outcome, need, may_reboot, machine.as_ref(), context);
    }

    if lacks_credential && !is_to_start {
        // Without the whole seed, nothing can be said of the edits.
        job.step = Step::Nothing;
        job.report.pending.push(Awaited::Credential);
    } else {
        if lacks_credential {
            outcome.seed_edit = None;
        }
        job.report.outcome = Some(outcome);
    }
    refusals?;
    if is_to_start && job.file.unit.is_none() {
        VmmProgram::find(context.env)?;
    }
    Ok(())
}

/// Whether the VM has left this host, or is migrating to or from it. Such a VM is left alone, and
/// its report says why.
fn is_elsewhere(job: &mut Job, context: &Context<'_>) -> Result<bool> {
    let id = job.report.id;
    let fence = match context.registry.fence(id)? {
        None | Some(Fence::Restoring { .. }) => return Ok(false),
        Some(fence) => fence,
    };
    let refusal = fence.refusal(id);
    let words = format!(
        "{}; {}",
        refusal.cause(),
        refusal.first_fix().unwrap_or_default()
    );
    if matches!(fence, Fence::Left(_)) {
        job.report.notes.push(words);
    } else {
        job.report.pending.push(Awaited::Migration(words));
    }
    Ok(true)
}

fn reboots_by_itself(spec: &Spec) -> bool {
    let cloud_init = spec.desired.cloud_init.as_ref();
    cloud_init.is_some_and(|cloud_init| cloud_init.apply_mode == ApplyMode::Reboot)
}

/// Plans for a VM with `state: stopped`. Obstacles to its next start are not reported.
fn decide_for_stopped(job: &mut Job, outcome: &Outcome) {
    if outcome.running {
        job.step = Step::Stop;
        job.report.action = Action::Stop;
    } else if outcome.changes_record {
        job.step = Step::Apply;
    }
    let has_changes = !job.unit_changes.is_empty() || !job.report.edits_for_next_start.is_empty();
    if job.report.action == Action::None && has_changes {
        job.report.action = Action::Apply;
    }
}

fn decide_for_running(
    job: &mut Job,
    outcome: &Outcome,
    need: Need,
    may_reboot: bool,
    machine: Option<&Machine>,
    context: &Context<'_>,
) {
    if outcome.is_pending() || outcome.changes_record {
        job.step = Step::Apply;
    }
    if outcome.has_work() || !job.unit_changes.is_empty() {
        job.report.action = Action::Apply;
    }
    if need == Need::Nothing {
        return;
    }
    let can_reboot = outcome.reboot_required && machine.is_some_and(Machine::can_be_rebooted);
    let is_reboot_enough = need == Need::Reboot && can_reboot;
    job.report.action = if !is_reboot_enough && may_restart(outcome, context) {
        Action::Restart
    } else if may_reboot && can_reboot {
        Action::Reboot
    } else {
        let with_unplug = outcome.awaits_unplug;
        job.report.pending.push(Awaited::Roll { with_unplug });
        return;
    };
    job.roll.get_or_insert(RollTurn::Due);
}

/// Whether this `sync` may restart the VM. Without `--unplug` it may not if the restart would
/// remove a device.
pub fn may_restart(outcome: &Outcome, context: &Context<'_>) -> bool {
    context.options.restart && !outcome.awaits_unplug
}

/// Moves the outcome's risks into an error, and with `is_to_start` also its obstacles to a start. A
/// `sync` runs unattended, so it refuses what a start by hand only warns of.
pub fn check_refusals(outcome: &mut Outcome, is_to_start: bool) -> Result<()> {
    let mut errors = Vec::new();
    if is_to_start {
        errors.append(&mut outcome.start_obstacles);
    }
    for risk in std::mem::take(&mut outcome.risks) {
        outcome.notes.retain(|note| *note != risk);
        errors.push(refusal_of(risk));
    }
    if errors.is_empty() {
        return Ok(());
    }
    Err(Error::from_all(ErrorKind::Conflict, errors))
}

fn refusal_of(risk: Diagnostic) -> Diagnostic {
    let fix = risk.fix.as_deref().unwrap_or_default();
    let fix = format!("{fix}; `sync` refuses this, and a `run` or `restart` by hand does not");
    risk.into_error().fix(fix)
}

/// The edits that a start makes, as far as the two manifests tell. If a credential is missing,
/// edits of payloads are left out, because the seed is not known.
fn edits_of_fields(
    before: &EffectiveDesired,
    after: &EffectiveDesired,
    lacks_credential: bool,
) -> Vec<Edit> {
    let mut edits = Vec::new();
    for field in edits_between(before, after) {
        let is_in_doubt = lacks_credential && matches!(field, Field::Payload(_));
        let mut edit = edit_of_field(&field);
        edit.state = State::Planned;
        if let Field::Disk(_, DiskField::Size) = field {
            edit.class = Class::Restart;
            edit.reason = "a start grows a disk, and never shrinks one";
        }
        if edit.class != Class::Never && !is_in_doubt && !edits.contains(&edit) {
            edits.push(edit);
        }
    }
    edits
}

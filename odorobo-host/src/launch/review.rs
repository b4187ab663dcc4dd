//! Makes all the checks of a start, against the VM's record, and prepares its next record.

use std::collections::BTreeMap;

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::diff::LiveChanges;
use odorobo_model::plan::{Mode, Sockets};
use odorobo_model::seed::GuestKeys;

use super::checks;
use super::planned::PlannedLaunch;
use crate::env::Environment;
use crate::identity;
use crate::registry::{Applied, Findings, KnownDisk, Launched, Leniency, Record};
use crate::resources::{VmContext, addresses, disk_growth, disk_history, tap, unmet_fields};

/// A start that has passed its checks.
pub(super) struct Reviewed {
    /// The record that it was checked against.
    pub earlier: Option<Record>,
    /// Its own record, still without a CID.
    pub record: Record,
    pub leniency: Leniency,
    pub warnings: Vec<Diagnostic>,
}

/// Checks the start against the `earlier` record, and changes nothing. The checks may read a whole
/// base image, so callers should avoid holding the entry's lock.
pub(super) fn review(
    planned: &PlannedLaunch,
    earlier: Option<Record>,
    env: &Environment,
) -> Result<Reviewed> {
    let mut warnings = Vec::new();
    match check_all(planned, earlier.as_ref(), env, &mut warnings) {
        Ok((record, leniency)) => Ok(Reviewed {
            earlier,
            record,
            leniency,
            warnings,
        }),
        Err(error) => Err(error.followed_by(warnings)),
    }
}

fn check_all(
    planned: &PlannedLaunch,
    earlier: Option<&Record>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Record, Leniency)> {
    let spec = &planned.spec;
    let mut leniency = identity::check(spec, earlier, planned.adopt, &planned.registry, warnings)?;
    if let Some(earlier) = earlier {
        warnings.extend(identity::note_of_new_file(spec, earlier));
    }
    let known_disks = earlier.map(Record::disks).unwrap_or_default();
    let context = planned.context(&known_disks, env);
    let mut disks = checks::check(planned, &context, &mut leniency, warnings)?;
    // An incoming guest already uses these addresses, so a refusal would protect nothing.
    match addresses::check(spec, &planned.registry, warnings) {
        Err(error) if matches!(planned.plan.mode, Mode::Incoming(_)) => {
            warnings.extend(error.into_warnings())
        }
        checked => checked?,
    }
    read_new_bases(&mut disks, &leniency, &context)?;

    let mut disk_sizes = BTreeMap::new();
    for image in &planned.plan.resources.disks {
        warnings.extend(unmet_fields(image, earlier));
        // Keep the old size on record, so that the edit stays pending until the disk has grown.
        let id = &image.storage.id;
        if disk_growth::is_short_of_edit(image, earlier)
            && let Some(settled) = disk_growth::settled_size(image, earlier)
        {
            disk_sizes.insert(id.to_string(), settled);
        }
    }

    // SSH keys from earlier starts survive only on a writable disk that the VM had before.
    let is_known = |disk: &KnownDisk| {
        let has_known_id = disk.id.is_some() && known_disks.iter().any(|known| known.id == disk.id);
        has_known_id || context.known_disk(&disk.path).is_some()
    };
    let has_earlier_disk = disks
        .iter()
        .any(|disk| !disk.read_only && disk.path.exists() && is_known(disk));
    let same_guest = if has_earlier_disk { earlier } else { None };
    let mut public_keys = spec.public_keys.clone();
    if let Some(earlier) = same_guest {
        public_keys.add(&earlier.public_keys());
        warnings.extend(public_keys.warning_if_removed(&spec.public_keys));
    }

    let log_folder = env.log_folder(spec.id)?;
    if log_folder.is_none()
        && let Some(earlier) = earlier
    {
        warnings.extend(note_on_leaving_log_folder(earlier));
    }

    let plan = &planned.plan;
    let has_taps = !plan.resources.taps.is_empty();
    let findings = Findings {
        disks: Some(disks),
        accepted: leniency.accepted.clone(),
        public_keys: Some(public_keys),
        sources: planned.sources.clone(),
        network_namespace: if has_taps {
            tap::network_namespace()
        } else {
            None
        },
        nic_slots: (!plan.nic_slots.is_empty()).then(|| plan.nic_slots.clone()),
        disk_sizes,
        guest_keys: Some(guest_keys(planned, same_guest)),
        live: LiveChanges::default(),
        log_folder,
    };
    Ok((new_record(planned, findings), leniency))
}

/// A note for a start without `ODOROBO_LOG_DIR`, if the previous start had set that variable.
fn note_on_leaving_log_folder(earlier: &Record) -> Option<Diagnostic> {
    let folder = earlier.findings.log_folder.as_ref()?.display();
    let message = format!("the logs move from {folder} into memory, where a reboot loses them");
    Some(Diagnostic::note(message).fix("set ODOROBO_LOG_DIR at every start, to keep them on disk"))
}

/// The `ssh_authorized_keys` that the guest has once it has booted. `same_guest` is the VM's record,
/// unless its disks are all new.
fn guest_keys(planned: &PlannedLaunch, same_guest: Option<&Record>) -> GuestKeys {
    let spec = &planned.spec;
    let lines = spec.desired.authorized_keys();
    let seed = spec.seed.as_ref();
    let instance_id = seed.and_then(|seed| seed.summary.instance_id.as_deref());
    let Some(earlier) = same_guest else {
        return GuestKeys::new(instance_id, lines);
    };

    let mut keys = earlier.guest_keys();
    if earlier.applied.instance_id() == instance_id {
        // The guest may have rebooted with this instance-id already, and with the keys of that time.
        let mut at_either_boot = earlier.desired().authorized_keys().to_vec();
        at_either_boot.retain(|line| lines.contains(line));
        keys.note_boot(instance_id, &at_either_boot);
    }
    keys.note_boot(instance_id, lines);
    keys.note_payloads(lines, &spec.public_keys);
    keys
}

/// Records the digest of each base image for which the checks had no earlier digest to compare.
pub(super) fn read_new_bases(
    disks: &mut [KnownDisk],
    leniency: &Leniency,
    context: &VmContext<'_>,
) -> Result<()> {
    for base in disks.iter_mut().filter_map(|disk| disk.base.as_mut()) {
        if base.content.is_none() && !leniency.accepts_sharing_of(&base.path) {
            base.content = Some(disk_history::base_content(&base.path, None, context)?);
        }
    }
    Ok(())
}

fn new_record(planned: &PlannedLaunch, findings: Findings) -> Record {
    let spec = &planned.spec;
    let resources = &planned.plan.resources;
    let applied = Applied::of(spec);
    Record {
        id: spec.id,
        name: spec.desired.metadata.name.to_string(),
        cid: None,
        launched: Launched {
            manifest: spec.effective(),
            flags: planned.stock_flags.to_arguments(),
            folder: resources.folder.clone(),
            sockets: Sockets {
                api: planned.api_socket(),
                ..resources.sockets.clone()
            },
            seed: applied.seed.clone(),
            resumed: planned.plan.mode.resumes(),
        },
        applied,
        findings,
    }
}

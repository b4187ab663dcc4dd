//! Finds what would let a start destroy data: a file that another VM uses, and internal snapshots.

use std::collections::BTreeSet;
use std::path::Path;

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::text::shell_quote;

use super::base_image;
use super::disk_header::Header;
use super::presence;
use super::resource::VmContext;
use crate::files;
use crate::registry::{DiskUse, Hazard, Leniency, Record, Registry, Role};

/// How many VMs that share one file are named.
const MAX_NAMED: usize = 3;

/// Finds the other VMs that use this file, if either they or this VM would write to it. The finding
/// is an error if the other VM is running, unless the hazard has been accepted.
pub(crate) fn other_users(
    path: &Path,
    own_use: DiskUse,
    context: &VmContext<'_>,
    leniency: &mut Leniency,
) -> Vec<Diagnostic> {
    let mut roles = vec![Role::Writer];
    if own_use == DiskUse::Writable {
        roles.push(Role::Reader);
    }
    let mut findings = Vec::new();
    let mut seen = BTreeSet::new();
    for role in roles {
        // A registry that cannot be searched fails the start when its entry is locked.
        let Ok(others) = context.registry.other_candidates(role, path, context.id) else {
            continue;
        };
        for other in others {
            if seen.insert(other.id)
                && let Some(other_use) = conflicting_use(&other, path, own_use)
            {
                let is_accepted = leniency.accepts(Hazard::SharedDisk {
                    path: path.to_owned(),
                    with: other.id,
                });
                let is_running = presence::is_running(context.registry, &other).unwrap_or(true);
                let finding = describe_sharing(path, own_use, &other, other_use, is_running);
                if is_accepted {
                    findings.push(finding.into_warning());
                } else if is_running {
                    findings.push(finding);
                } else {
                    leniency.risks.push(finding.clone());
                    findings.push(finding.into_warning());
                }
            }
        }
    }
    findings.sort_by_key(|finding| !finding.is_error());
    findings.truncate(MAX_NAMED);
    findings
}

/// Finds a running VM that has this file as a writable disk. Its VMM's lock is not enough to go by,
/// because it has none in the middle of a reboot.
pub(crate) fn running_writer(path: &Path, registry: &Registry) -> Result<Option<Record>> {
    for other in registry.candidates(Role::Writer, path)? {
        if conflicting_use(&other, path, DiskUse::Base).is_some()
            && presence::is_running(registry, &other)?
        {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

fn conflicting_use(other: &Record, path: &Path, own_use: DiskUse) -> Option<DiskUse> {
    for disk in other.disks() {
        for (other_path, other_use) in disk.files() {
            let is_written = own_use == DiskUse::Writable || other_use == DiskUse::Writable;
            if is_written && files::is_same_path(path, other_path) {
                return Some(other_use);
            }
        }
    }
    None
}

fn describe_sharing(
    path: &Path,
    own_use: DiskUse,
    other: &Record,
    other_use: DiskUse,
    is_running: bool,
) -> Diagnostic {
    let file = match own_use {
        DiskUse::Base => format!("the base image {}", path.display()),
        DiskUse::Writable | DiskUse::ReadOnly => format!("the disk {}", path.display()),
    };
    let role = match other_use {
        DiskUse::Writable => "a writable disk",
        DiskUse::ReadOnly => "a read-only disk",
        DiskUse::Base => "the base of an overlay, which a write would corrupt",
    };
    let vm = format!("{} ({})", other.name, other.id);
    let message = if is_running {
        format!("{file} is in use by another process: the VM {vm} runs with it as {role}")
    } else {
        format!("{file} also belongs to the VM {vm}, as {role}")
    };
    let fix = format!(
        "give each VM a file of its own; if that VM is no longer needed, `stop` and `rm` {}",
        other.id
    );
    Diagnostic::error(message).fix(fix)
}

/// Finds a process that is writing a base, if the VM may start in spite of it. Otherwise the start
/// fails when it locks the base.
pub(crate) fn accepted_writer(base: &Path, leniency: &mut Leniency) -> Option<Diagnostic> {
    let hazard = Hazard::WrittenBase(base.to_owned());
    if leniency.accepts_sharing_of(base) {
        return None;
    }
    let is_found = leniency.has_accepted_before(&hazard) || base_image::is_being_written(base);
    if !is_found || !leniency.accepts(hazard) {
        return None;
    }
    let message = format!("another process writes the base image {}", base.display());
    Some(Diagnostic::warning(message).fix("give the overlay a base that nothing writes"))
}

/// Finds internal snapshots in a writable qcow2 disk. The VMM does not know of them, and writes into
/// the clusters that they share with the disk.
pub(crate) fn internal_snapshots(path: &Path, leniency: &mut Leniency) -> Option<Diagnostic> {
    let snapshots = Header::of_disk(path, DiskFormat::Qcow2).ok()?.snapshots;
    let count = snapshots.len();
    if count == 0 {
        return None;
    }
    let quoted = shell_quote(&path.to_string_lossy());
    let message = format!(
        "{} has internal snapshots ({count}), which the VMM would silently overwrite",
        path.display()
    );
    let fix = format!(
        "list them: qemu-img snapshot -l {quoted}; \
         keep one as a file: qemu-img convert -O qcow2 -l snapshot.name=NAME {quoted} NAME.qcow2; \
         then remove each: qemu-img snapshot -d NAME {quoted}"
    );
    let error = Diagnostic::error(message).fix(fix);
    for taken in snapshots {
        let path = path.to_owned();
        if !leniency.accepts(Hazard::InternalSnapshot { path, taken }) {
            return Some(error);
        }
    }
    Some(error.into_warning())
}

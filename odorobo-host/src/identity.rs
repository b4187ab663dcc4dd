//! Which VM a manifest describes, and whether that can be what the user means.
//!
//! Only the id identifies a VM. These checks catch two mistakes that give a manifest the wrong id:
//! copying a file without changing its `id`, and renaming the VM in a file that has no `id`.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::spec::{EffectiveDesired, Spec};
use odorobo_model::text::shell_quote;

use crate::env::Environment;
use crate::registry::{Hazard, Leniency, Record, Registry, Role};
use crate::resources::presence;
use crate::{files, volume};

/// How many of a file's earlier VMs are warned of. A script may start many from one file.
const MAX_WARNINGS: usize = 3;

/// Whether the user has said that the file now describes the VM with its id, whatever it was before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adopt {
    /// The checks apply.
    #[default]
    No,
    /// `--adopt` or `--odorobo-adopt` was given.
    Yes,
}

/// Checks `spec` against the VM's record as it is now.
pub fn check_registered(
    spec: &Spec,
    adopt: Adopt,
    registry: &Registry,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let stored = registry.read(spec.id)?;
    check(spec, stored.valid(), adopt, registry, warnings)?;
    Ok(())
}

/// As [`check_registered`], for a command that needs no registry. Without one that can be read,
/// there is nothing to refuse.
pub fn check_if_registered(
    spec: &Spec,
    adopt: Adopt,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let registry = env.dirs().and_then(|dirs| Registry::open(&dirs));
    match registry.and_then(|registry| check_registered(spec, adopt, &registry, warnings)) {
        Err(error) if error.kind() == ErrorKind::Conflict => Err(error),
        Ok(()) | Err(_) => Ok(()),
    }
}

/// Checks `spec` against `record`, which is that of the VM with its id. Returns what a start would
/// let pass.
pub fn check(
    spec: &Spec,
    record: Option<&Record>,
    adopt: Adopt,
    registry: &Registry,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Leniency> {
    let mut leniency = Leniency::default();
    if let Some(record) = record {
        leniency = record.leniency(spec);
        if adopt == Adopt::No {
            check_same_vm(spec, record, warnings)?;
        }
    }

    let earlier_vms = earlier_vms(spec, registry)?;
    if earlier_vms.is_empty() {
        return Ok(leniency);
    }
    let is_running = match record {
        Some(record) => presence::is_running(registry, record)?,
        None => false,
    };
    for (index, earlier) in earlier_vms.iter().enumerate() {
        let hazard = Hazard::EarlierVm(earlier.id);
        if adopt == Adopt::Yes {
            leniency.accepted.insert(hazard);
            continue;
        }
        let may_be_a_mistake = !leniency.accepts(hazard) && !spec.has_own_id && !is_running;
        let earlier_runs = presence::is_running(registry, earlier)?;
        let finding = describe_earlier_vm(spec, earlier, earlier_runs);
        if may_be_a_mistake && earlier_runs {
            return Err(Error::from_all(ErrorKind::Conflict, vec![finding]));
        }
        if index < MAX_WARNINGS {
            warnings.push(finding.into_warning());
        }
    }
    Ok(leniency)
}

/// For a start or an `apply`: says that this file takes the place of another that is still there.
pub fn note_of_new_file(spec: &Spec, record: &Record) -> Option<Diagnostic> {
    let earlier = record.applied.manifest_path.as_ref()?;
    if files::is_same_path(earlier, spec.origin.path.as_ref()?) || !earlier.exists() {
        return None;
    }
    let message = format!(
        "this is now the manifest of {}, in place of {}",
        record.name,
        earlier.display()
    );
    Some(Diagnostic::note(message).at(spec.origin.place_at(None)))
}

/// A VM's own file may change in any way. Another file must have the VM's name and disks.
pub fn check_same_vm(spec: &Spec, record: &Record, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let own_file = record.applied.manifest_path.as_deref();
    let is_own_file = match (own_file, &spec.origin.path) {
        (Some(own), Some(given)) => files::is_same_path(own, given),
        (None, None) => true,
        _ => false,
    };
    let name = &*spec.desired.metadata.name;
    if is_own_file {
        // Manifests from pipes have no path to tell them apart, so a new name is the only sign of a
        // mistake.
        if own_file.is_none() && name != record.name {
            let message = format!(
                "this id is that of the VM {}, which is renamed",
                record.name
            );
            let warning = Diagnostic::warning(message).fix("for another VM, write another `id`");
            warnings.push(warning.at(spec.origin.place("id")));
        }
        return Ok(());
    }

    let disks = disk_paths(&spec.desired);
    let has_its_disks = disks == disk_paths(record.desired())
        || disks == disk_paths(&record.launched.manifest.desired);
    if name != record.name {
        return Err(refusal(spec, record, &format!("the name {name}")));
    }
    if !has_its_disks {
        let difference = describe_other_disks(&disks, &disk_paths(record.desired()));
        let refusal = refusal(spec, record, &difference);
        // The first release allowed a manifest to be moved together with its disks, so a VM that it
        // last started only gets a warning.
        let has_moved = own_file.is_some_and(|own| !own.exists());
        if !(has_moved && record.is_from_first_release()) {
            return Err(refusal);
        }
        warnings.extend(refusal.into_warnings());
    }

    if let Some(own_file) = own_file
        && spec.origin.path.is_some()
        && own_file.exists()
        && !record.has_applied(spec)
    {
        let message = format!(
            "this is the same VM as in {}, since it has the same id, name and disks",
            own_file.display()
        );
        let warning = Diagnostic::warning(message).fix("keep one of the two files");
        warnings.push(warning.at(spec.origin.place_at(None)));
    }
    Ok(())
}

fn refusal(spec: &Spec, record: &Record, difference: &str) -> Error {
    let own_file = match &record.applied.manifest_path {
        Some(path) => path.display().to_string(),
        None => "a manifest on a pipe".to_owned(),
    };
    let (field, for_another_vm) = if spec.has_own_id {
        ("id", "for another VM, remove or change `id`")
    } else {
        (
            "desired.metadata.name",
            "for another VM, change the name or add an `id`",
        )
    };
    let file = spec.origin.path.as_deref().unwrap_or(Path::new("-"));
    let message = format!(
        "this is the VM {} ({}), which {own_file} describes, but {} has {difference}",
        record.name, record.id, spec.origin.name
    );
    let fix = format!(
        "{for_another_vm}; if this file now describes that VM, say so: ch-odorobo apply --adopt {}",
        shell_quote(&file.to_string_lossy())
    );
    Error::conflict(message)
        .fix(fix)
        .at(spec.origin.place(field))
}

/// The real paths of the disks, sorted.
fn disk_paths(desired: &EffectiveDesired) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for disk in &desired.storage {
        paths.push(files::real_path(&volume::path(&disk.uri, Path::new("/"))));
    }
    paths.sort();
    paths
}

fn describe_other_disks(given: &[PathBuf], own: &[PathBuf]) -> String {
    let added = given.iter().find(|path| !own.contains(path));
    let dropped = own.iter().find(|path| !given.contains(path));
    match (added, dropped) {
        (Some(added), Some(dropped)) if !added.exists() => format!(
            "the disk {}, which does not exist, in place of {}",
            added.display(),
            dropped.display()
        ),
        (Some(added), Some(dropped)) => {
            format!(
                "the disk {} in place of {}",
                added.display(),
                dropped.display()
            )
        }
        (Some(added), None) => format!("the further disk {}", added.display()),
        (None, Some(dropped)) => format!("no disk {}", dropped.display()),
        (None, None) => "other disks".to_owned(),
    }
}

/// The other VMs that were last started or applied from this file.
fn earlier_vms(spec: &Spec, registry: &Registry) -> Result<Vec<Record>> {
    let Some(file) = &spec.origin.path else {
        return Ok(Vec::new());
    };
    let is_earlier_vm = |record: &Record| {
        let own_file = record.applied.manifest_path.as_deref();
        own_file.is_some_and(|own| files::is_same_path(own, file))
    };
    let candidates = registry.other_candidates(Role::Manifest, file, spec.id)?;
    Ok(candidates.filter(is_earlier_vm).collect())
}

fn describe_earlier_vm(spec: &Spec, earlier: &Record, is_running: bool) -> Diagnostic {
    let Record { id, name, .. } = earlier;
    let state = if is_running {
        "still runs"
    } else {
        "is still registered"
    };
    let (field, cause) = if spec.has_own_id {
        ("id", "its new id makes another VM")
    } else {
        (
            "desired.metadata.name",
            "without an `id`, its name makes another VM",
        )
    };
    let message = format!("this file described the VM {name} ({id}), which {state}; {cause}");
    let fix = format!(
        "to keep that VM, write the line `id: {id}`; to drop it, `stop` and `rm` it by that id; \
         to have both, use --adopt"
    );
    Diagnostic::error(message)
        .fix(fix)
        .at(spec.origin.place(field))
}

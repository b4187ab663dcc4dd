//! Lists and removes the snapshots of a VM, which need not be in the registry.

use std::path::PathBuf;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::{Registry, Replacement};
use odorobo_host::snapshots::{Catalogue, Consistency, Folder, Store};
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::history::Timestamp;
use odorobo_model::text::closest;
use odorobo_model::values::{Digest, SnapshotName, VmId};
use serde::Serialize;

use crate::machine::{Machine, Named, resolve_even_if_removed};

/// One snapshot or backup. `--json` prints this, so the names of the fields must not change.
#[derive(Serialize)]
pub struct Summary {
    pub name: SnapshotName,
    pub vm_id: VmId,
    pub vm_name: String,
    pub taken_at: Timestamp,
    pub consistency: Consistency,
    pub memory: bool,
    pub backup: bool,
    /// The size of all its files. A reflink counts in full, although it shares its blocks with the
    /// disk.
    pub bytes: u64,
    pub folder: PathBuf,
    pub disks: Vec<DiskSummary>,
    /// The block devices that were left to `--exec`.
    pub devices: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct DiskSummary {
    pub id: Option<String>,
    pub path: PathBuf,
    /// The file that has the disk's copy.
    pub file: PathBuf,
    pub digest: Digest,
}

impl Summary {
    pub(super) fn of(catalogue: &Catalogue, folder: &Folder) -> Self {
        let disks = catalogue.disks.iter().map(|disk| DiskSummary {
            id: disk.id.clone(),
            path: disk.path.clone(),
            file: folder.0.join(&disk.copy.file),
            digest: disk.copy.digest,
        });
        Self {
            name: catalogue.name.clone(),
            vm_id: catalogue.manifest.id,
            vm_name: catalogue.manifest.desired.metadata.name.to_string(),
            taken_at: catalogue.taken_at,
            consistency: catalogue.consistency,
            memory: !catalogue.memory.is_empty(),
            backup: catalogue.is_backup,
            bytes: catalogue
                .files()
                .fold(0, |sum, file| file.bytes.saturating_add(sum)),
            folder: folder.0.clone(),
            disks: disks.collect(),
            devices: catalogue.devices.clone(),
        }
    }
}

/// The VM's snapshots, the oldest first. One that cannot be read is a warning.
pub fn list(
    vm: Named<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Summary>> {
    let dirs = env.dirs()?;
    let id = resolve_even_if_removed(&Registry::open(&dirs)?, vm, env, warnings)?;
    let store = Store::of(id, &dirs);
    let mut summaries = Vec::new();
    for name in store.names()? {
        let folder = store.folder(&name);
        match folder.catalogue() {
            // The folder's name is the one that commands take, even if someone has changed it.
            Ok(catalogue) => summaries.push(Summary {
                name,
                ..Summary::of(&catalogue, &folder)
            }),
            Err(error) => warnings.extend(error.into_warnings()),
        }
    }
    summaries.sort_by_cached_key(|summary| (summary.taken_at, summary.name.to_string()));
    Ok(summaries)
}

/// Returns the folder that the snapshot had.
pub fn remove(
    vm: Named<'_>,
    name: &SnapshotName,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<PathBuf> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let id = resolve_even_if_removed(&registry, vm, env, warnings)?;
    // Only a lock that another command holds stops the removal. A filesystem may be too full for
    // the lock's file, and that is just when a snapshot must be removed.
    let lock = match registry.lock_disks(id, Deadline::in_seconds(1)) {
        Err(error) if error.kind() == ErrorKind::Conflict => return Err(error),
        lock => lock.ok(),
    };
    let store = Store::of(id, &dirs);
    let folder = find(&store, name)?;
    if let Ok(catalogue) = folder.catalogue() {
        for device in &catalogue.devices {
            let message = format!("what --exec has kept of {} stays", device.display());
            warnings
                .push(Diagnostic::note(message).fix("remove that with the storage's own tools"));
        }
    }
    folder.remove()?;
    store.tidy()?;
    if lock.is_some()
        && matches!(registry.stored_fence(id), Ok(None))
        && let Ok(machine) = Machine::with_id(&registry, id)
    {
        Replacement::discard_all_of(&machine.record);
    }
    Ok(folder.0)
}

pub(super) fn find(store: &Store, name: &str) -> Result<Folder> {
    let names = store.names()?;
    if let Some(name) = names.iter().find(|known| ***known == *name) {
        return Ok(store.folder(name));
    }
    let fix = match closest(name, names.iter().map(|name| &**name)) {
        Some(near) => format!("did you mean {near}?"),
        None => "give a name from `ch-odorobo snapshot list`".to_owned(),
    };
    Err(Error::not_found(format!("this VM has no snapshot called {name}")).fix(fix))
}

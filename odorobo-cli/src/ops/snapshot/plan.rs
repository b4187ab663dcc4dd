//! Checks that a complete snapshot or backup can be taken, and plans it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::image::sparse::Image;
use odorobo_host::logs::now;
use odorobo_host::registry::Heritage;
use odorobo_host::resources::{base_image, qemu_img};
use odorobo_host::snapshots::{Catalogue, Consistency, Folder, KeptBase, Store};
use odorobo_host::volume::is_block_device;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::release::Behaviour;
use odorobo_model::spec::EffectiveManifest;
use odorobo_model::values::{Arch, SnapshotName};

use super::instant::needs_freeze;
use super::layout::Layout;
use super::storage_command::{StorageCommand, check_devices};
use crate::machine::{Machine, VmDisk, Vmm};

const WAIT_SECONDS: u64 = 60;
/// The user is warned of a pause that is expected to take at least this long.
const LONG_PAUSE: Duration = Duration::from_secs(2);

pub struct CreateOptions {
    pub name: Option<SnapshotName>,
    pub with_memory: bool,
    /// The folder of a backup.
    pub to: Option<PathBuf>,
    pub exec: Option<StorageCommand>,
}

/// A snapshot that has passed its checks.
pub struct PlannedSnapshot {
    pub layout: Layout,
    /// The catalogue so far, without its disks and memory.
    pub catalogue: Catalogue,
    /// The state of the VM's guest, if it has one.
    pub state: Option<VmState>,
    /// A disk whose writes the VMM flushes only if the guest is frozen.
    pub unflushed: Option<VmDisk>,
    /// The base of each disk in the layout.
    pub bases: Vec<Option<KeptBase>>,
}

pub fn plan(
    machine: &Machine,
    options: &CreateOptions,
    store: &Store,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<PlannedSnapshot> {
    let vmm = machine.settled_vmm(Deadline::in_seconds(WAIT_SECONDS))?;
    if !vmm.is_up() && !matches!(vmm, Vmm::Absent) {
        let message = format!("{} is just starting", machine.name());
        return Err(Error::conflict(message).fix("try again when it runs"));
    }
    let mut disks = machine.disks(&vmm)?;
    disks.retain(|disk| disk.is_writable);
    if disks.is_empty() && !options.with_memory {
        let message = format!(
            "{} has no writable disk, so there is nothing to keep",
            machine.name()
        );
        return Err(Error::invalid(message).fix("add --memory to keep a running guest's memory"));
    }
    let paths = disks.iter().map(|disk| disk.path.clone());
    let devices: Vec<_> = paths.filter(|path| is_block_device(path)).collect();
    let fix = "give --exec CMD, with the storage's own snapshot command; it runs while the guest is frozen";
    check_devices(&devices, options.exec.as_ref(), fix)?;
    let unflushed = check_whole_copy(machine, &vmm, &disks)?;

    let name = choose_name(options, store)?;
    let mut layout = Layout {
        folder: store.folder(&name),
        is_backup: options.to.is_some(),
        disks: Vec::new(),
        memory: None,
    };
    if let Some(folder) = &options.to {
        layout.folder = backup_folder(folder, env)?;
        warnings.extend(devices.iter().map(|device| {
            let message = format!(
                "the backup has no copy of the block device {}",
                device.display()
            );
            Diagnostic::warning(message).fix("back that up with the storage's own tools")
        }));
    }
    let mut bases = Vec::new();
    for disk in disks
        .into_iter()
        .filter(|disk| !devices.contains(&disk.path))
    {
        bases.push(checked_base(machine, &disk)?);
        layout.add_disk(disk, vmm.has_guest(), store)?;
    }
    if options.with_memory {
        check_memory(machine, &vmm)?;
        if let Some(info) = vmm.info() {
            layout.add_memory(machine, info, store);
        }
    }
    layout.check_space()?;

    warnings.extend(machine.warnings_of_other_data());
    if vmm.state() == Some(&VmState::Running) {
        warnings.extend(warning_of_long_pause(machine, &layout));
    }
    Ok(PlannedSnapshot {
        catalogue: empty_catalogue(machine, name, layout.is_backup, devices),
        layout,
        state: vmm.state().filter(|state| state.has_guest()).cloned(),
        unflushed,
        bases,
    })
}

/// Fails if it is clear already that a copy would lack some writes. Returns a disk for which the
/// guest must be frozen, if there is one.
fn check_whole_copy(machine: &Machine, vmm: &Vmm, disks: &[VmDisk]) -> Result<Option<VmDisk>> {
    if !vmm.has_guest() {
        for disk in disks {
            if Image::open(&disk.path)?.is_in_use() {
                let message = format!(
                    "the disk {} is in use by another process",
                    disk.path.display()
                );
                return Err(Error::conflict(message).fix("stop that first"));
            }
        }
        return Ok(None);
    }
    let unflushed = machine.disk_that_needs_freeze(disks);
    if let Some(disk) = unflushed
        && machine.agent().is_err()
    {
        return Err(needs_freeze(machine, disk, "it has no agent"));
    }
    Ok(unflushed.cloned())
}

fn check_memory(machine: &Machine, vmm: &Vmm) -> Result<()> {
    let cause = if Behaviour::CannotSaveMemory.is_possible_on(Arch::HOST) {
        "on this architecture the VMM cannot save a guest's memory".to_owned()
    } else if !vmm.has_guest() {
        format!(
            "{} is not running, so it has no memory to keep",
            machine.name()
        )
    } else if machine.vmm_has(Behaviour::RestorePanicsOnUnusedQueue) == Some(true) {
        "on this architecture a VMM before v54 can crash when it restores memory".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid(cause).fix("leave out --memory"))
}

/// The default name is the time, followed by a number if that name is taken.
fn choose_name(options: &CreateOptions, store: &Store) -> Result<SnapshotName> {
    let is_free = |name: &SnapshotName| options.to.is_some() || !store.folder(name).is_finished();
    if let Some(name) = &options.name {
        if !is_free(name) {
            return Err(
                Error::conflict(format!("this VM has a snapshot called {name} already"))
                    .fix("give another name, or first remove that one with `snapshot rm`"),
            );
        }
        return Ok(name.clone());
    }
    let time = now().strftime("%Y-%m-%d-%H%M%S").to_string();
    let mut name = time.parse()?;
    let mut number = 1;
    while !is_free(&name) {
        number += 1;
        name = format!("{time}-{number}").parse()?;
    }
    Ok(name)
}

fn backup_folder(given: &Path, env: &Environment) -> Result<Folder> {
    qemu_img::program(env)?;
    let first_part = given.iter().next().unwrap_or_default().to_string_lossy();
    if first_part.contains(':') {
        let message = format!("{} looks like a folder on another host", given.display());
        return Err(
            Error::invalid(message).fix("mount that folder here; or begin a local name with ./")
        );
    }
    let folder = Folder(files::real_path(&env.absolute(given)?));
    if folder.0.is_file() {
        let message = format!("{} is a file", folder.0.display());
        return Err(Error::conflict(message).fix("name a new folder"));
    }
    if !folder.0.parent().is_none_or(Path::is_dir) {
        let message = format!(
            "the folder that is to hold {} does not exist",
            folder.0.display()
        );
        return Err(Error::host(message).fix("mount it, or create it"));
    }
    folder.check_unused()?;
    if folder.is_unfinished() {
        // This clears what an earlier attempt has left, which must not count against the free
        // space.
        drop(folder.begin()?);
    }
    Ok(folder)
}

/// Describes the disk's base. Fails if that has changed since the overlay was last used, because a
/// copy of the overlay would then be worthless.
fn checked_base(machine: &Machine, disk: &VmDisk) -> Result<Option<KeptBase>> {
    let Some(path) = &disk.base else {
        return Ok(None);
    };
    let known = machine
        .record
        .disks()
        .into_iter()
        .find(|known| known.path == disk.path);
    let known_base = known.and_then(|known| known.base);
    let earlier = known_base
        .filter(|base| files::is_same_path(&base.path, path))
        .and_then(|base| base.content);
    let content = base_image::content(path, earlier)?;
    if earlier.is_some_and(|earlier| earlier.digest != content.digest) {
        let message = format!(
            "the base image {} has changed since {} was last used",
            path.display(),
            disk.path.display()
        );
        return Err(Error::conflict(message).fix("put the earlier image back"));
    }
    Ok(Some(KeptBase {
        path: path.clone(),
        content,
    }))
}

fn warning_of_long_pause(machine: &Machine, layout: &Layout) -> Option<Diagnostic> {
    let (bytes, time) = layout.pause();
    if time < LONG_PAUSE {
        return None;
    }
    let message = format!(
        "{} will be paused while {} MiB are copied, which takes about {} s at 100 MiB/s",
        machine.name(),
        bytes >> 20,
        time.as_secs()
    );
    let fix = "Ctrl-C resumes it; disks on XFS or Btrfs are copied at once, and memory never is";
    Some(Diagnostic::warning(message).fix(fix))
}

fn empty_catalogue(
    machine: &Machine,
    name: SnapshotName,
    is_backup: bool,
    devices: Vec<PathBuf>,
) -> Catalogue {
    let record = &machine.record;
    Catalogue {
        version: Catalogue::FORMAT,
        name,
        taken_at: now(),
        consistency: Consistency::Stopped,
        is_backup,
        manifest: EffectiveManifest {
            desired: record.desired().clone(),
            ..record.launched.manifest.clone()
        },
        manifest_path: record.applied.manifest_path.clone(),
        seed: record.applied.seed.as_ref().map(|seed| seed.digest),
        heritage: Heritage::of(record),
        disks: Vec::new(),
        devices,
        memory: Vec::new(),
    }
}

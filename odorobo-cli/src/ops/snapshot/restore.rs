//! Puts the disks of a snapshot or a backup back, all of them or none.
//!
//! Everything is verified, and each disk is written beside its path, before the first is renamed.

use std::path::{Path, PathBuf};

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::image::convert::flatten;
use odorobo_host::image::space::SpaceNeeds;
use odorobo_host::image::sparse::{Image, can_reflink};
use odorobo_host::registry::{Record, Registry};
use odorobo_host::resources::disk_header::Header;
use odorobo_host::resources::presence;
use odorobo_host::resources::qemu_img::{self, ImageFile};
use odorobo_host::snapshots::{Catalogue, Folder, Store};
use odorobo_host::{files, manifest_file};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::migration::{differing_sections, portable_manifest};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::VmId;

use super::destinations::{CurrentVm, Destination};
use super::listing::{Summary, find};
use super::resume::{Resumption, backdate, check_same_place};
use super::storage_command::{StorageCommand, check_devices};
use crate::machine::{Machine, Named, resolve_even_if_removed};
use crate::ops::tally::{Meter, Tally};

pub struct RestoreOptions {
    /// A snapshot's name, or a backup's folder.
    pub source: PathBuf,
    pub disks_only: bool,
    pub exec: Option<StorageCommand>,
}

pub struct Restored {
    pub summary: Summary,
    /// The VM's name now.
    pub name: String,
    pub disks: Vec<PathBuf>,
    /// Whether the guest runs on from the snapshot's memory.
    pub is_running: bool,
}

pub fn restore(
    vm: Named<'_>,
    options: &RestoreOptions,
    meter: Meter<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Restored> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let id = resolve_even_if_removed(&registry, vm, env, warnings)?;
    let _lock = registry.lock_disks(id, Deadline::in_seconds(1))?;
    registry.check_is_here(id)?;
    let folder = source_folder(&options.source, &Store::of(id, &dirs), env)?;
    let catalogue = folder.catalogue()?;
    check_same_vm(&catalogue, &folder, id)?;
    let fix = "give --exec CMD, with the storage's own command to roll it back; \
        if you have done that already, --exec true";
    check_devices(&catalogue.devices, options.exec.as_ref(), fix)?;

    // While the entry is locked, nothing starts the VM.
    let mut entry = registry.lock(id)?;
    entry.check_owner()?;
    let record = entry.stored().valid().cloned();
    let record = record.as_ref();
    check_stopped(id, record, &registry, env)?;
    entry.finish_restore(warnings)?;
    let spec = load_manifest(vm, record, &catalogue, &registry, env)?;
    let current = CurrentVm {
        spec: &spec,
        record,
        registry: &registry,
        dirs: &dirs,
    };
    let destinations = current.destinations(&catalogue, warnings)?;
    let mut resumption = None;
    if !catalogue.memory.is_empty() && !options.disks_only {
        for destination in &destinations {
            check_same_place(&destination.kept.path, &destination.replacement.path)?;
        }
        resumption = Some(Resumption::prepare(
            &catalogue, &folder, &spec, record, env,
        )?);
    }

    let mut staging = Staging {
        catalogue: &catalogue,
        folder: &folder,
        destinations: &destinations,
        is_for_memory: resumption.is_some(),
        tally: Tally::new(meter)?,
        env,
    };
    let replacements: Vec<_> = destinations
        .iter()
        .map(|to| to.replacement.clone())
        .collect();
    let staged = staging.run(options).and_then(|()| {
        entry.inherit(
            &catalogue.heritage,
            &spec,
            dirs.vm_folder(id),
            &replacements,
            warnings,
        )
    });
    if let Err(error) = staged {
        for replacement in &replacements {
            // A draft that cannot be removed now is replaced by the next restore.
            let _ = replacement.discard();
        }
        return Err(error.fix("put that right, and try again; no disk has been replaced"));
    }
    entry.replace_disks(replacements)?;
    drop(entry);
    warnings.extend(note_on_edits(&catalogue, &spec));

    if let Some(resumption) = &resumption {
        let stopped = Machine::with_id(&registry, id)?;
        resumption.run(&stopped, env, warnings).map_err(|error| {
            error.followed_by([Diagnostic::note(
                "the disks are restored, and `ch-odorobo run` boots from them",
            )])
        })?;
    }
    Ok(Restored {
        summary: Summary::of(&catalogue, &folder),
        name: spec.desired.metadata.name.to_string(),
        disks: destinations
            .into_iter()
            .map(|to| to.replacement.path)
            .collect(),
        is_running: resumption.is_some(),
    })
}

/// Finds the snapshot with this name, or else the backup in this folder.
fn source_folder(given: &Path, store: &Store, env: &Environment) -> Result<Folder> {
    let text = given.to_string_lossy();
    let snapshot = find(store, &text);
    let looks_like_folder = text.contains('/') || given.is_dir();
    if snapshot.is_ok() || !looks_like_folder {
        return snapshot;
    }
    let folder = files::real_path(&env.absolute(given)?);
    if !folder.is_dir() {
        let message = format!("there is no folder {}", folder.display());
        return Err(
            Error::not_found(message).fix("name the folder that `--to` was given, or mount it")
        );
    }
    Ok(Folder(folder))
}

fn check_same_vm(catalogue: &Catalogue, folder: &Folder, id: VmId) -> Result<()> {
    let kept = &catalogue.manifest;
    if kept.id == id {
        return Ok(());
    }
    let message = format!(
        "{} is of the VM {} ({}), and this is the VM {id}",
        folder.0.display(),
        kept.desired.metadata.name,
        kept.id
    );
    Err(Error::conflict(message).fix(format!(
        "give that VM; or, if this manifest is to take its place, write `id: {}` in it and add --adopt",
        kept.id
    )))
}

fn check_stopped(
    id: VmId,
    record: Option<&Record>,
    registry: &Registry,
    env: &Environment,
) -> Result<()> {
    let is_running = match record {
        Some(record) => presence::is_running(registry, record)?,
        None => registry.is_leased(id)? || presence::runs_in(&env.dirs()?.vm_folder(id))?,
    };
    if is_running {
        return Err(
            Error::conflict(format!("{} is running", registry.describe(id)))
                .fix(format!("stop it first: ch-odorobo stop {id}")),
        );
    }
    Ok(())
}

/// The manifest that the user has named, or else the VM's own, or else the one that the snapshot names.
fn load_manifest(
    vm: Named<'_>,
    record: Option<&Record>,
    catalogue: &Catalogue,
    registry: &Registry,
    env: &Environment,
) -> Result<Spec> {
    let path = match record {
        Some(record)
            if record.applied.manifest_path.is_none() && !Path::new(vm.given).is_file() =>
        {
            return Ok(record.spec_of(record.desired()));
        }
        Some(record) => Machine::with_id(registry, record.id)?.manifest_named_by(vm.given, env)?,
        None if Path::new(vm.given).is_file() => vm.given.into(),
        None => catalogue.manifest_path.clone().unwrap_or_default(),
    };
    let fix = "give the VM's manifest in place of its name";
    let spec = manifest_file::load_again(&path, Checks::ManifestOnly, env)
        .map_err(|error| error.fix(fix))?;
    if spec.id != catalogue.manifest.id {
        return Err(
            Error::conflict(format!("{} now describes another VM", path.display())).fix(fix),
        );
    }
    Ok(spec)
}

/// A note on the edits to the manifest since the snapshot. A restore never changes the manifest.
fn note_on_edits(catalogue: &Catalogue, spec: &Spec) -> Option<Diagnostic> {
    let then = portable_manifest(&catalogue.manifest.desired);
    let sections = differing_sections(&then, &portable_manifest(&spec.desired));
    if sections.is_empty() {
        return None;
    }
    let message = format!(
        "the manifest's {} changed after the snapshot, and stays as it is now",
        sections.join(", ")
    );
    Some(
        Diagnostic::note(message)
            .fix("to undo that too, see `manifest` in the snapshot's snapshot.json"),
    )
}

/// The first half of a restore, which verifies the snapshot and writes a draft beside each disk. It
/// replaces no disk.
struct Staging<'a> {
    catalogue: &'a Catalogue,
    folder: &'a Folder,
    destinations: &'a [Destination<'a>],
    is_for_memory: bool,
    tally: Tally<'a>,
    env: &'a Environment,
}

impl Staging<'_> {
    fn run(&mut self, options: &RestoreOptions) -> Result<()> {
        let mut catalogue = self.catalogue.clone();
        if !self.is_for_memory && !catalogue.is_backup {
            catalogue.memory.clear();
        }
        if catalogue.is_backup {
            qemu_img::program(self.env)?;
        }
        self.check_space()?;
        // Every file is read once to verify it, and each disk once more to write its draft.
        for file in catalogue.files() {
            self.tally.expect(file.bytes);
        }
        for disk in &catalogue.disks {
            self.tally.expect(disk.copy.bytes);
        }
        self.folder
            .verify(&catalogue, &mut |bytes| self.tally.advance(bytes))?;
        for destination in self.destinations {
            self.write_draft(destination)?;
        }
        if let Some(command) = &options.exec {
            command.run(
                &catalogue.manifest,
                &catalogue.name,
                &catalogue.devices,
                &self.tally,
            )?;
        }
        Ok(())
    }

    /// This first removes any drafts of an earlier attempt, which must not count against the free space.
    fn check_space(&self) -> Result<()> {
        let mut needs = SpaceNeeds::default();
        for destination in self.destinations {
            let replacement = &destination.replacement;
            let kept = destination.kept;
            replacement.discard()?;
            let copy = self.folder.0.join(&kept.copy.file);
            if self.catalogue.is_backup || !can_reflink(&copy, &replacement.draft) {
                needs.add(&replacement.draft, kept.copy.bytes)?;
            }
        }
        needs.check()
    }

    fn write_draft(&mut self, destination: &Destination<'_>) -> Result<()> {
        let copy = self.folder.0.join(&destination.kept.copy.file);
        let path = &destination.replacement.draft;
        let draft = destination.replacement.create_draft()?;
        let advance = &mut |bytes| self.tally.advance(bytes);
        if self.catalogue.is_backup {
            // This rejects an image that names a base, which would bring a file of this host into
            // the disk.
            Header::of_base(&copy)?;
            flatten(
                ImageFile::new(&copy, DiskFormat::Qcow2),
                ImageFile::new(path, destination.format),
                advance,
                self.env,
            )?;
        } else {
            Image::open(&copy)?.copy_to(&draft, path, advance)?;
        }
        if self.is_for_memory {
            backdate(&draft, path, self.folder)?;
        }
        Image::open(path)?.sync()?;
        files::sync_path(path)
    }
}

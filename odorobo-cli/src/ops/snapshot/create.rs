//! Takes a snapshot or a backup.
//!
//! The guest is frozen or paused only while its disks and memory are copied. Converting, hashing
//! and syncing follow once it runs again. The catalogue, which marks the snapshot as finished, is
//! written last.

use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::image::convert::{flatten, point_at_base};
use odorobo_host::image::sparse::Image;
use odorobo_host::logs::now;
use odorobo_host::registry::{Entry, Replacement};
use odorobo_host::resources::qemu_img::ImageFile;
use odorobo_host::snapshots::{KeptBase, KeptDisk, MEMORY_FOLDER, Store};
use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::manifest::DiskFormat;

use super::instant::Stillness;
use super::layout::{DiskLayout, Layout};
use super::listing::Summary;
use super::plan::{CreateOptions, PlannedSnapshot, plan};
use crate::machine::Machine;
use crate::ops::tally::{Meter, Tally};

const WAIT_SECONDS: u64 = 60;
const SAVE_MEMORY_SECONDS: u64 = 3600;

pub struct Created {
    pub summary: Summary,
    /// How long the guest was frozen or paused.
    pub held_for: Duration,
    /// Whether every copy shares its blocks with its disk.
    pub has_only_reflinks: bool,
}

/// `announce` is given the warnings before the copying begins, since some are about the pause that
/// is to come.
pub fn create(
    machine: &Machine,
    options: &CreateOptions,
    announce: &dyn Fn(&[Diagnostic]),
    meter: Meter<'_>,
    env: &Environment,
) -> Result<Created> {
    let registry = &machine.registry;
    let id = machine.record.id;
    let _lock = registry.lock_disks(id, Deadline::in_seconds(1))?;
    registry.check_is_here(id)?;
    // While the entry is locked, nothing starts the VM or changes its disks.
    let entry = registry.lock(id)?;
    entry.check_owner()?;
    let machine = &Machine::with_id(registry, id)?;
    machine.await_release(Deadline::in_seconds(WAIT_SECONDS), &mut |_| {})?;
    let store = Store::of(id, &env.dirs()?);
    store.tidy()?;

    let mut warnings = Vec::new();
    entry.finish_restore(&mut warnings)?;
    Replacement::discard_all_of(&machine.record);
    let planned = plan(machine, options, &store, env, &mut warnings)?;
    announce(&warnings);

    let folder = planned.layout.folder.clone();
    let written_memory = planned
        .layout
        .memory
        .as_ref()
        .map(|memory| memory.written_to.clone());
    let mut writer = SnapshotWriter {
        machine,
        options,
        announce,
        tally: Tally::new(meter)?,
        env,
    };
    let _marker = folder.begin()?;
    let created = writer.run(planned, &store, entry);
    // Whatever cannot be removed now is removed by the next snapshot.
    if let Some(path) = written_memory.filter(|path| !path.starts_with(&folder.0)) {
        let _ = files::remove_folder(&path);
    }
    if created.is_err() {
        let _ = folder.remove();
    }
    let _ = store.tidy();
    created.map_err(|error| error.fix("put that right, and try again; no snapshot is kept"))
}

/// Writes a snapshot that has been planned.
struct SnapshotWriter<'a> {
    machine: &'a Machine,
    options: &'a CreateOptions,
    announce: &'a dyn Fn(&[Diagnostic]),
    tally: Tally<'a>,
    env: &'a Environment,
}

impl SnapshotWriter<'_> {
    fn run(
        &mut self,
        mut planned: PlannedSnapshot,
        store: &Store,
        entry: Entry<'_>,
    ) -> Result<Created> {
        self.tally.expect(planned.layout.bytes_to_process());
        if planned.layout.is_backup {
            store.scratch().begin()?;
        }
        let (held_for, has_only_reflinks) = self.copy_at_one_instant(&mut planned)?;
        drop(entry);

        let PlannedSnapshot {
            layout,
            mut catalogue,
            bases,
            ..
        } = planned;
        for (disk, base) in layout.disks.iter().zip(bases) {
            catalogue.disks.push(self.keep_disk(disk, base, &layout)?);
        }
        for file in self.gather_memory(&layout)? {
            let advance = &mut |bytes| self.tally.advance(bytes);
            catalogue
                .memory
                .push(layout.folder.seal(&file, layout.is_backup, advance)?);
        }
        layout.folder.finish(&catalogue)?;
        Ok(Created {
            summary: Summary::of(&catalogue, &layout.folder),
            held_for,
            has_only_reflinks,
        })
    }

    /// Returns how long the guest was held, and whether all copies are reflinks.
    fn copy_at_one_instant(&mut self, planned: &mut PlannedSnapshot) -> Result<(Duration, bool)> {
        let PlannedSnapshot {
            layout, catalogue, ..
        } = planned;
        let disks: Vec<_> = layout
            .disks
            .iter()
            .map(|layout| layout.disk.clone())
            .collect();
        let mut warnings = Vec::new();
        let stillness = Stillness::begin(
            self.machine,
            planned.state.as_ref(),
            &disks,
            planned.unflushed.as_ref(),
            &mut warnings,
        )?;
        (self.announce)(&warnings);
        catalogue.taken_at = now();
        catalogue.consistency = stillness.consistency;

        let mut has_only_reflinks = !layout.is_backup && !layout.disks.is_empty();
        for disk in &layout.disks {
            has_only_reflinks &= self.copy_disk(disk, layout)?;
        }
        if let Some(memory) = &layout.memory {
            files::remove_folder(&memory.written_to)?;
            files::private_folder(&memory.written_to)?;
            let api = self
                .machine
                .api(Deadline::in_seconds(SAVE_MEMORY_SECONDS))?;
            api.save_memory(&memory.written_to)
                .cannot(format_args!("save the memory of {}", self.machine.name()))?;
        }
        if let Some(command) = &self.options.exec {
            for device in &catalogue.devices {
                Image::open(device)?.sync()?;
            }
            command.run(
                &catalogue.manifest,
                &catalogue.name,
                &catalogue.devices,
                &self.tally,
            )?;
        }
        Ok((stillness.end()?, has_only_reflinks))
    }

    /// Returns whether the copy is a reflink.
    fn copy_disk(&mut self, disk: &DiskLayout, layout: &Layout) -> Result<bool> {
        let Some(place) = &disk.copy else {
            self.write_backup_of(&disk.disk.path, disk, layout)?;
            return Ok(false);
        };
        let copy = place
            .folder
            .create_file(&place.file, place.elsewhere.as_deref())?;
        let advance = &mut |bytes| self.tally.advance(bytes);
        Image::open(&disk.disk.path)?.copy_to(&copy, &place.path(), advance)
    }

    fn write_backup_of(&mut self, source: &Path, disk: &DiskLayout, layout: &Layout) -> Result<()> {
        layout.folder.create_file(&disk.file, None)?;
        let target = layout.folder.0.join(&disk.file);
        let advance = &mut |bytes| self.tally.advance(bytes);
        flatten(
            ImageFile::new(source, disk.disk.format),
            ImageFile::new(&target, DiskFormat::Qcow2),
            advance,
            self.env,
        )
    }

    /// Converts the disk's copy if this is a backup, hashes the result, and describes it for the
    /// catalogue.
    fn keep_disk(
        &mut self,
        disk: &DiskLayout,
        base: Option<KeptBase>,
        layout: &Layout,
    ) -> Result<KeptDisk> {
        if layout.is_backup
            && let Some(place) = &disk.copy
        {
            let copy = place.path();
            // The copy is in another folder than the disk, so a relative path to its base would no
            // longer lead there.
            if let Some(base) = &base {
                point_at_base(&copy, &base.path, self.env)?;
            }
            self.write_backup_of(&copy, disk, layout)?;
            files::remove(&copy)?;
        }
        let advance = &mut |bytes| self.tally.advance(bytes);
        Ok(KeptDisk {
            id: disk.disk.id.clone(),
            path: disk.disk.path.clone(),
            format: disk.disk.format,
            base: base.filter(|_| !layout.is_backup),
            copy: layout.folder.seal(&disk.file, layout.is_backup, advance)?,
        })
    }

    /// Copies the files of the saved memory into the snapshot's folder, unless the VMM has written
    /// them there. Returns their paths within that folder.
    fn gather_memory(&mut self, layout: &Layout) -> Result<Vec<PathBuf>> {
        let Some(memory) = &layout.memory else {
            return Ok(Vec::new());
        };
        let mut names = files::names_in(&memory.written_to)?;
        names.sort();
        let kept: Vec<_> = names
            .iter()
            .map(|name| Path::new(MEMORY_FOLDER).join(name))
            .collect();
        if memory.written_to != layout.memory_folder() {
            files::private_folder(&layout.memory_folder())?;
            for (name, file) in names.iter().zip(&kept) {
                let copy = layout.folder.create_file(file, None)?;
                let image = Image::open(&memory.written_to.join(name))?;
                image.copy_to(&copy, &layout.folder.0.join(file), &mut |_| {
                    self.tally.check_signal()
                })?;
            }
        }
        Ok(kept)
    }
}

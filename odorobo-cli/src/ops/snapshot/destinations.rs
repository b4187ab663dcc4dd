//! Finds where each disk of a snapshot goes on this host, and refuses to replace a file that is not the
//! VM's own.

use std::path::{Path, PathBuf};

use odorobo_host::env::Dirs;
use odorobo_host::files;
use odorobo_host::image::sparse::Image;
use odorobo_host::launch::gather_facts;
use odorobo_host::registry::{Record, Registry, Replacement};
use odorobo_host::resources::base_image;
use odorobo_host::snapshots::{Catalogue, KeptBase, KeptDisk};
use odorobo_host::volume::is_block_device;
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::spec::Spec;

use crate::ops::disk_users::find_user;

/// A disk in the snapshot, with the file and the format that it is restored to.
pub struct Destination<'a> {
    pub kept: &'a KeptDisk,
    pub replacement: Replacement,
    pub format: DiskFormat,
}

/// The VM as it is now, which may have other disks than it had.
pub struct CurrentVm<'a> {
    pub spec: &'a Spec,
    pub record: Option<&'a Record>,
    pub registry: &'a Registry,
    pub dirs: &'a Dirs,
}

impl CurrentVm<'_> {
    pub fn destinations<'a>(
        &self,
        catalogue: &'a Catalogue,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Destination<'a>>> {
        let paths = gather_facts(self.spec, self.dirs).disks;
        let created = self
            .registry
            .created_disks(self.spec.id)
            .unwrap_or_default();
        let mut destinations = Vec::new();
        for (number, kept) in catalogue.disks.iter().enumerate() {
            let (path, format) = self.place_of(kept, &paths)?;
            if format != kept.format && !catalogue.is_backup {
                let message = format!(
                    "the snapshot has {} as {}, and the manifest now says {}",
                    path.display(),
                    kept.format.name(),
                    format.name()
                );
                return Err(Error::conflict(message)
                    .fix("put that disk's `format` and `base` back as they were"));
            }
            self.check_may_replace(&path, kept)?;
            if let Some(base) = &kept.base {
                check_base(base)?;
            }
            let mut replacement = Replacement::new(self.spec.id, number, &path);
            let was_created = created
                .iter()
                .any(|disk| disk.path == path && disk.is_there());
            let is_new_in_state_folder =
                files::is_gone(&path) && path.starts_with(&self.dirs.state);
            replacement.counts_as_created = was_created || is_new_in_state_folder;
            destinations.push(Destination {
                kept,
                replacement,
                format,
            });
        }
        self.warn_of_disks_not_kept(catalogue, &paths, warnings);
        Ok(destinations)
    }

    /// `paths` has the path of each disk in the manifest's `storage`.
    fn warn_of_disks_not_kept(
        &self,
        catalogue: &Catalogue,
        paths: &[PathBuf],
        warnings: &mut Vec<Diagnostic>,
    ) {
        for (disk, path) in self.spec.desired.storage.iter().zip(paths) {
            let is_kept = catalogue
                .disks
                .iter()
                .any(|kept| kept.id.as_deref() == Some(&*disk.id));
            if !disk.read_only && !is_kept && !catalogue.devices.contains(path) {
                let message = format!(
                    "the snapshot has no disk {}, so {} stays as it is",
                    disk.id,
                    path.display()
                );
                warnings.push(Diagnostic::warning(message));
            }
        }
    }

    /// The path and format that the disk is restored to. They come from the VM's manifest, so that
    /// a backup from elsewhere cannot choose a file of this host to overwrite.
    fn place_of(&self, kept: &KeptDisk, paths: &[PathBuf]) -> Result<(PathBuf, DiskFormat)> {
        let Some(id) = &kept.id else {
            if self.has_stock_disk(&kept.path)? {
                return Ok((kept.path.clone(), kept.format));
            }
            let message = format!(
                "the snapshot has the disk {}, which this VM no longer has",
                kept.path.display()
            );
            return Err(Error::conflict(message).fix("give it as a --disk in `vmm_args`"));
        };
        let mut storage = self.spec.desired.storage.iter().zip(paths);
        match storage.find(|(disk, _)| *disk.id == **id && !disk.read_only) {
            Some((disk, path)) => Ok((path.clone(), disk.format())),
            None => {
                let message = format!(
                    "the snapshot has the disk {id}, and `storage` has no such writable disk"
                );
                let fix = format!(
                    "put it back into the manifest; it was {}",
                    kept.path.display()
                );
                Err(Error::conflict(message)
                    .fix(fix)
                    .at(self.spec.origin.place("desired.storage")))
            }
        }
    }

    fn has_stock_disk(&self, path: &Path) -> Result<bool> {
        let folder = self.spec.origin.path.as_deref().and_then(Path::parent);
        let flags = VmConfig::from_arguments(
            &self.spec.desired.vmm_args,
            folder.unwrap_or(Path::new("/")),
        )?;
        Ok(self.has_had(path)
            || flags
                .disks
                .iter()
                .any(|disk| disk.path.as_deref() == Some(path)))
    }

    fn has_had(&self, path: &Path) -> bool {
        let disks = self.record.map(Record::disks).unwrap_or_default();
        disks
            .iter()
            .any(|disk| !disk.read_only && files::is_same_path(&disk.path, path))
    }

    fn check_may_replace(&self, path: &Path, kept: &KeptDisk) -> Result<()> {
        let refusal = |cause: &str, fix: &str| {
            Err(Error::conflict(format!("cannot restore {}: {cause}", path.display())).fix(fix))
        };
        if let Some(other) = find_user(self.registry, path, Some(self.spec.id))? {
            let cause = format!("the VM {} ({}) has it too", other.name, other.id);
            return refusal(&cause, "give this VM another `uri`, or `rm` that VM");
        }
        if !path.exists() {
            let has_folder = files::real_path(path).parent().is_some_and(Path::is_dir);
            if !has_folder && !path.starts_with(&self.dirs.state) {
                return refusal("its folder does not exist", "mount it, or create it");
            }
            return Ok(());
        }
        if is_block_device(path) {
            return refusal(
                "it is a block device now",
                "copy the snapshot's file to it with `qemu-img convert -n`",
            );
        }
        if !self.has_had(path) && !files::is_same_path(path, &kept.path) {
            return refusal(
                "a file is there that this VM has never had",
                "move that file away, or correct `uri`",
            );
        }
        if Image::open(path)?.is_in_use() {
            return refusal("it is in use by another process", "stop that first");
        }
        Ok(())
    }
}

fn check_base(base: &KeptBase) -> Result<()> {
    let fix = "put that image back, or restore a backup, which needs no base";
    let now = base_image::content(&base.path, [base.content]).map_err(|error| error.fix(fix))?;
    if now.digest == base.content.digest {
        return Ok(());
    }
    let message = format!(
        "the base image {} has changed since the snapshot was taken",
        base.path.display()
    );
    Err(Error::conflict(message).fix(fix))
}

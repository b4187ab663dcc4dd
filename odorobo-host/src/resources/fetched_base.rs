//! Handles a `base` that is given by URL: finds whether it must be fetched, and which image an
//! existing disk keeps when the URL changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::manifest::{DiskFormat, Download};
use odorobo_model::plan::DiskImage;
use odorobo_model::spec::Spec;

use super::disk_header::Header;
use super::image_store;
use crate::env::Environment;
use crate::{files, volume};

/// The image that must be fetched, or verified, before the VM can have this disk.
pub fn lacking(disk: &DiskImage) -> Option<&Download> {
    let download = disk.download.as_ref()?;
    let base = disk.storage.base.as_ref()?;
    let is_lacking = if files::is_gone(&disk.path) {
        disk.may_create && !image_store::is_verified(base)
    } else {
        !base.exists()
            && backing_file(&disk.path).is_some_and(|file| files::is_same_path(&file, base))
    };
    is_lacking.then_some(download)
}

/// Fetches the images that these disks lack, and adds a note for each to `warnings`.
pub fn fetch_all<'a>(
    disks: impl IntoIterator<Item = &'a DiskImage>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    for disk in disks {
        if let Some(download) = lacking(disk) {
            let fetched = image_store::fetch(download, env);
            warnings.extend(fetched.map_err(|error| error.at(disk.place_of_base.clone()))?);
        }
    }
    Ok(())
}

/// Finds the disks whose backing file is an image in the store other than the one that the manifest
/// now names. Returns that image for each, by the disk's id.
///
/// Such a disk keeps its image. When a shared fragment names a new image, that is meant for new
/// disks, and must not keep the existing VMs from starting. The store holds only verified images,
/// so the old one can be trusted.
pub(crate) fn earlier_bases(spec: &Spec) -> BTreeMap<String, PathBuf> {
    let mut bases = BTreeMap::new();
    for disk in &spec.desired.storage {
        if spec.downloads.contains_key(&*disk.id)
            && let Some(wanted) = &disk.base
            && let Some(backing) = backing_file(&volume::path(&disk.uri, Path::new("/")))
            && let Some(name) = backing.file_name()
            && Some(name) != wanted.file_name()
            && backing.extension().is_none()
            && files::is_same_path(&backing, &wanted.with_file_name(name))
        {
            bases.insert(disk.id.to_string(), wanted.with_file_name(name));
        }
    }
    bases
}

fn backing_file(overlay: &Path) -> Option<PathBuf> {
    Header::of_disk(overlay, DiskFormat::Qcow2)
        .ok()?
        .backing_file
}

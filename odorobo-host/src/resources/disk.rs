//! A disk as a resource: it is checked against the manifest, and created if the manifest says how.
//!
//! A disk is never a leftover. Once it is created, only `rm --disks` removes it.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::{DiskFormat, Storage};
use odorobo_model::plan::DiskImage;
use odorobo_model::text::shell_quote;

use super::disk_header::{self, Header, Magic};
use super::resource::{Holdings, Resource, VmContext};
use super::{curl, disk_creation, fetched_base};
use crate::deadline::soon;
use crate::{files, seed_image, sys, volume};

impl Resource for &DiskImage {
    fn check(&self, context: &VmContext<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let mut unplaced = Vec::new();
        if fetched_base::lacking(self).is_some() {
            curl::program(context.env).map_err(|error| error.at(self.place_of_base.clone()))?;
        }
        let checked = if is_to_be_created(self) {
            disk_creation::check(self, context)
        } else {
            check_existing(self, context, &mut unplaced)
        };
        for warning in unplaced {
            warnings.push(warning.at(self.place.clone()));
        }
        checked.map_err(|error| error.at(self.place.clone()))
    }

    fn acquire(self, context: &VmContext<'_>, _: &mut Holdings) -> Result<()> {
        if is_to_be_created(self) {
            disk_creation::create(&self.storage, &self.path, context)
                .map_err(|error| error.at(self.place.clone()))?;
        }
        Ok(())
    }
}

/// Fails if another VMM's lock would keep ours from opening the disk.
///
/// This is not part of [`Resource::check`], because the VM's own VMM would hold such a lock. A
/// start asks only once it has the lease.
pub(crate) fn check_unused(disk: &DiskImage) -> Result<()> {
    let Ok(file) = File::open(&disk.path) else {
        return Ok(());
    };
    let is_free = || {
        let is_in_use = if disk.storage.read_only {
            sys::is_write_locked(&file)
        } else {
            sys::is_locked(&file)
        };
        // If the filesystem cannot test locks, leave the decision to the VMM.
        Ok(!is_in_use.unwrap_or(false))
    };
    if soon(is_free)? {
        return Ok(());
    }
    let message = format!(
        "the disk {} is in use by another process",
        disk.path.display()
    );
    let fix = "stop the VM or the `try` that has it, or give this one an overlay with `base`";
    Err(Error::conflict(message).fix(fix).at(disk.place.clone()))
}

/// Whether a VMM's lock shows that this file is in use as a disk. Returns true if locks cannot be
/// tested.
pub fn may_be_in_use(path: &Path) -> bool {
    let is_locked = || {
        Ok(disk_header::open(path)
            .and_then(|file| sys::is_locked(&file))
            .unwrap_or(true))
    };
    // A VMM has no locks in the middle of a reboot.
    soon(is_locked).unwrap_or(true)
}

/// Fails if the disk is labelled as a seed while the VM has a seed of its own. If the guest may
/// have written the label itself, this only warns.
pub(crate) fn check_not_a_seed(
    file: &File,
    path: &Path,
    guest_may_have_written: bool,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    if !context.has_seed || !seed_image::has_seed_label(file) {
        return Ok(());
    }
    let message = format!(
        "{} is labelled cidata, and the guest would see two seeds",
        path.display()
    );
    let error = Diagnostic::error(message).fix("remove that disk, or `cloud_init`");
    if !guest_may_have_written {
        return Err(error.into());
    }
    warnings.push(error.into_warning());
    Ok(())
}

/// Whether the disk is absent, and a start would create it.
pub fn is_to_be_created(disk: &DiskImage) -> bool {
    let says_how = disk.storage.base.is_some() || disk.storage.size.is_some();
    disk.may_create && says_how && files::is_gone(&disk.path)
}

fn check_existing(
    disk: &DiskImage,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let DiskImage { storage, path, .. } = disk;
    let file = disk_header::open_as(path, !storage.read_only).map_err(|error| {
        let fix = if error.kind() == ErrorKind::NotFound {
            volume::how_to_provide(&storage.uri, Path::new("/"))
        } else {
            "name a disk that this user can write, or set `read_only`".to_owned()
        };
        Error::host(format!("cannot open the disk {}: {error}", path.display()))
            .fix(fix)
            .caused_by(error)
    })?;

    // A guest can write any header into a raw disk, so the first bytes of a disk that is known to
    // be raw must not stop a start. A restored or migrated guest has used its disks before, too.
    let had_as_raw = context
        .known_disk(path)
        .is_some_and(|known| known.format != Some(DiskFormat::Qcow2));
    let is_known_raw = storage.format() == DiskFormat::Raw
        && (disk.is_declared_raw || had_as_raw || !disk.may_create);
    if is_known_raw {
        if let Some(magic) = Magic::of(&file, path)? {
            warnings.push(warning_for_raw(path, magic));
        }
    } else {
        let header = Header::read(&file, path)?;
        check_format(storage, path, &header)?;
        check_base(disk, &header)?;
    }
    let guest_may_have_written = is_known_raw && (had_as_raw || !storage.read_only);
    check_not_a_seed(&file, path, guest_may_have_written, context, warnings)
}

fn warning_for_raw(path: &Path, magic: Magic) -> Diagnostic {
    let (format, fix) = match magic {
        Magic::Compressed => (
            "a compressed file",
            "nothing, if the guest wrote that".to_owned(),
        ),
        // Up to v53 the VMM looks at these bytes itself, whatever it is told.
        Magic::Qcow2 | Magic::Foreign => (
            "an image of another format",
            format!(
                "if it is one, correct `format` or convert it. If the guest wrote that and the VMM \
                 refuses the disk, clear the mark: dd if=/dev/zero of={} bs=8 count=1 conv=notrunc",
                shell_quote(&path.to_string_lossy())
            ),
        ),
    };
    let message = format!(
        "{} begins like {format}, and is used as raw",
        path.display()
    );
    Diagnostic::warning(message).fix(fix)
}

fn check_format(storage: &Storage, path: &Path, header: &Header) -> Result<()> {
    if header.format == storage.format() {
        return Ok(());
    }
    let name = path.display();
    if header.format == DiskFormat::Raw {
        let message = format!("{name} has no qcow2 header");
        return Err(Error::invalid(message).fix("write `format: raw`, and remove any `base`"));
    }
    let message = format!("{name} has a qcow2 header, and its `format` is raw");
    let fix = "write `format: qcow2`; or `format: raw`, if a guest has used it as raw and could \
        have written that header";
    Err(Error::invalid(message).fix(fix))
}

/// The VMM may follow an image only to the backing file that the manifest names as its `base`.
fn check_base(disk: &DiskImage, header: &Header) -> Result<()> {
    let DiskImage { storage, path, .. } = disk;
    let name = path.display();
    let Some(backing_file) = &header.backing_file else {
        if storage
            .base
            .as_ref()
            .is_some_and(|base| is_same_file(path, base))
        {
            let message = format!("{name} is the base image itself, which must never be written");
            return Err(Error::invalid(message).fix("name a new file in `uri`"));
        }
        return Ok(());
    };
    let message = format!(
        "{name} has the backing file {}, which the manifest does not name as its `base`",
        backing_file.display()
    );
    let trust_it = format!("if you trust it, write `base: {}`", backing_file.display());
    let Some(base) = &storage.base else {
        return Err(Error::invalid(message).fix(trust_it));
    };
    if disk.download.is_some() && !base.exists() {
        // The image is checked once it has been fetched, which happens only if the disk lies on it.
        if fetched_base::lacking(disk).is_some() {
            return Ok(());
        }
        let fix = format!("{trust_it}; to start afresh on `base`, move the disk away");
        return Err(Error::invalid(message).fix(fix));
    }
    let base_header = Header::of_base(base)?;
    if is_same_file(backing_file, base) {
        return Ok(());
    }
    let mut fixes = Vec::new();
    if backing_file.exists() {
        fixes.push(trust_it);
    }
    fixes.push("to lose the disk's data and start afresh on `base`, move the disk away".to_owned());
    fixes.push(format!(
        "if `base` is the same image, moved or copied: qemu-img rebase -u -F {} -b {} {}",
        base_header.format.name(),
        shell_quote(&base.to_string_lossy()),
        shell_quote(&path.to_string_lossy())
    ));
    Err(Error::invalid(message).fix(fixes.join("; ")))
}

pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => false,
    }
}

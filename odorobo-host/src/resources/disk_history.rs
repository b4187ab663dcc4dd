//! Compares a disk with what it was at the VM's last start, and says what to remember of it now.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::plan::DiskImage;

use super::disk::is_to_be_created;
use super::disk_header::Header;
use super::resource::VmContext;
use super::{base_image, fetched_base};
use crate::files;
use crate::filesystem::Filesystem;
use crate::registry::{BaseContent, KnownBase, KnownDisk, Location, REPLACED_INODE, Role};

/// How many other VMs' records are searched for a base's digest, before it is read instead.
const MAX_RECORDS_SEARCHED: usize = 16;

/// Fails if a disk that the VM had is absent because its filesystem is. A new disk in its place
/// would hide the real one.
pub(crate) fn check_filesystem(disk: &DiskImage, context: &VmContext<'_>) -> Result<()> {
    if files::is_gone(&disk.path)
        && let Some(known) = context.known_disk(&disk.path)
        && let Some(location) = &known.location
        && Filesystem::of(&disk.path).is_none_or(|now| !now.is_same_as(&location.filesystem))
    {
        let message = format!(
            "the disk {} is gone, and so is the filesystem that it was on",
            disk.path.display()
        );
        let fix = format!(
            "mount that filesystem; if the disk is lost for good, `ch-odorobo rm {}` forgets it",
            context.id
        );
        return Err(Error::host(message).fix(fix).at(disk.place.clone()));
    }
    Ok(())
}

/// Describes the disk as it is, or as it will be created. The digest of its base is not filled in.
pub(crate) fn describe(disk: &DiskImage) -> KnownDisk {
    let mut known = KnownDisk::of_storage(&disk.storage, disk.path.clone());
    known.location = locate(&disk.path);
    if disk.storage.format() == DiskFormat::Raw {
        let existing = Header::of_disk(&disk.path, DiskFormat::Raw).ok();
        let when_created = disk.storage.size.map(|size| size.bytes());
        known.capacity = existing.map(|header| header.size).or(when_created);
    }
    if known.base.is_some()
        && let Ok(header) = Header::of_disk(&disk.path, DiskFormat::Qcow2)
        && header.backing_file.is_none()
    {
        // The disk has been flattened, and `base` says only how it would be created.
        known.base = None;
    }
    known
}

pub(crate) fn locate(path: &Path) -> Option<Location> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some(Location {
        filesystem: Filesystem::of(path)?,
        inode: file.ino(),
    })
}

/// Fails if the content of an overlay's base has changed. Returns the current content, or `None` if
/// there was no earlier content to compare it with.
pub(crate) fn check_base(
    disk: &DiskImage,
    base: &Path,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<BaseContent>> {
    let known = match context
        .known_disk(&disk.path)
        .or_else(|| with_same_id(disk, context))
    {
        Some(known) => Some(known.clone()),
        None => as_another_vm_knows_it(&disk.path, context)?,
    };
    let Some(KnownBase {
        path: earlier_path,
        content: Some(earlier),
    }) = known.and_then(|known| known.base)
    else {
        return Ok(None);
    };
    if is_to_be_created(disk) || fetched_base::lacking(disk).is_some() {
        return Ok(None);
    }
    let now = base_content(base, Some(earlier), context)?;
    if now.digest == earlier.digest {
        return Ok(Some(now));
    }

    let overlay = disk.path.display();
    if files::is_same_path(base, &earlier_path) {
        let message = format!(
            "the base image {} has changed since {overlay} was last used, which would corrupt it",
            base.display()
        );
        let fix = "put the earlier image back, or move the overlay away to start afresh; if the overlay \
             does fit this image, `ch-odorobo rm` the VM that last used it";
        return Err(Error::conflict(message).fix(fix).at(disk.place.clone()));
    }
    // The overlay's own header names the new base, so the user has rebased or replaced it.
    let message = format!(
        "{overlay} now lies on {}, which differs from its earlier base {}",
        base.display(),
        earlier_path.display()
    );
    let fix = "nothing, if it is a new overlay or `qemu-img rebase` ran without -u";
    warnings.push(Diagnostic::warning(message).fix(fix).at(disk.place.clone()));
    Ok(Some(now))
}

/// Looks the disk up in the records of other VMs. After a VM's id has changed, only the record
/// under the old id knows the disk.
fn as_another_vm_knows_it(path: &Path, context: &VmContext<'_>) -> Result<Option<KnownDisk>> {
    let records = context.registry.candidates(Role::Writer, path)?;
    let mut disks = records.flat_map(|record| record.disks());
    Ok(disks.find(|disk| files::is_same_path(&disk.path, path)))
}

/// Warns if a writable disk is another file than at the last start, as after a `mv` over it.
pub(crate) fn warn_if_replaced(now: &KnownDisk, context: &VmContext<'_>) -> Option<Diagnostic> {
    let earlier = context.known_disk(&now.path)?.location.as_ref()?;
    let location = now.location.as_ref()?;
    let is_expected = [location.inode, REPLACED_INODE].contains(&earlier.inode);
    if now.read_only || location.filesystem != earlier.filesystem || is_expected {
        return None;
    }
    let message = format!(
        "{} is another file than at this VM's last start",
        now.path.display()
    );
    Some(Diagnostic::warning(message).fix("nothing, if you have restored or converted it"))
}

/// What a base holds now. A VM that shares it may already have read it as it is.
pub(crate) fn base_content(
    base: &Path,
    earlier: Option<BaseContent>,
    context: &VmContext<'_>,
) -> Result<BaseContent> {
    // This is lazy, so that a restart on an unchanged base reads no other record.
    let of_other_vms = std::iter::once_with(|| context.registry.candidates(Role::Reader, base))
        .flatten()
        .flatten()
        .take(MAX_RECORDS_SEARCHED)
        .flat_map(|record| record.disks())
        .filter_map(|disk| disk.base)
        .filter(|other| other.path == base)
        .filter_map(|other| other.content);
    base_image::content(base, earlier.into_iter().chain(of_other_vms))
}

/// Says that a disk has been created, and whether it takes the place of one that the VM had.
pub(crate) fn announce_creation(disk: &DiskImage, context: &VmContext<'_>) -> Diagnostic {
    let created = format!("created {}", describe_new(disk));
    match replacement(disk, &created, context) {
        Some(warning) => warning,
        None => Diagnostic::note(created).at(disk.place.clone()),
    }
}

/// Warns if the next start will create a disk in the place of one that the VM had.
pub(crate) fn foretell_replacement(
    disk: &DiskImage,
    context: &VmContext<'_>,
) -> Option<Diagnostic> {
    if !is_to_be_created(disk) {
        return None;
    }
    replacement(
        disk,
        &format!("the next start creates {}", describe_new(disk)),
        context,
    )
}

/// Warns if a blank disk is to be created while a writable one is dropped. That is what an edit of a
/// disk's `id` does, where it has no `uri`.
pub(crate) fn suspect_new_id(disks: &[DiskImage], context: &VmContext<'_>) -> Option<Diagnostic> {
    let new = disks
        .iter()
        .find(|disk| is_to_be_created(disk) && with_same_id(disk, context).is_none())?;
    let is_dropped = |known: &&KnownDisk| {
        let is_same = |disk: &DiskImage| {
            known.id.as_deref() == Some(&*disk.storage.id) || known.path == disk.path
        };
        known.id.is_some() && !known.read_only && !disks.iter().any(is_same)
    };
    let dropped = context.known_disks.iter().find(is_dropped)?;
    let message = format!(
        "this disk is new and blank, while the VM loses its disk {}",
        dropped.path.display()
    );
    let fix = "if only the `id` was to change, give the disk that path as its `uri`";
    Some(Diagnostic::warning(message).fix(fix).at(new.place.clone()))
}

/// The disk as it would be created, such as "PATH as a new, empty disk".
pub fn describe_new(disk: &DiskImage) -> String {
    let path = disk.path.display();
    match (&disk.download, &disk.storage.base) {
        (Some(download), _) => format!(
            "{path} as a new overlay on the image with the digest {}…",
            download.sha256.0.short()
        ),
        (None, Some(base)) => format!("{path} as a new overlay on {}", base.display()),
        (None, None) => format!("{path} as a new, empty disk"),
    }
}

fn replacement(disk: &DiskImage, creation: &str, context: &VmContext<'_>) -> Option<Diagnostic> {
    let warning = if context.known_disk(&disk.path).is_some() {
        Diagnostic::warning(format!("the disk that this VM had is gone; {creation}"))
            .fix("if that is not meant, put the disk back while the VM is stopped")
    } else {
        let earlier = with_same_id(disk, context)?.path.display();
        Diagnostic::warning(format!(
            "{creation}, in place of {earlier}, which is untouched"
        ))
        .fix("if that is not meant, correct `uri`")
    };
    Some(warning.at(disk.place.clone()))
}

fn with_same_id<'a>(disk: &DiskImage, context: &VmContext<'a>) -> Option<&'a KnownDisk> {
    let mut disks = context.known_disks.iter();
    disks.find(|known| known.id.as_deref() == Some(&*disk.storage.id))
}

//! Compares a disk with what it was at the VM's last start, and says what to remember of it now.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::plan::DiskImage;

use super::base_image;
use super::disk::{is_absent, is_to_be_created};
use super::disk_header::Header;
use super::resource::VmContext;
use crate::files;
use crate::filesystem::Filesystem;
use crate::registry::{BaseContent, KnownBase, KnownDisk, Location, Role};

/// How many other VMs' records are searched for a base's digest, before it is read instead.
const MAX_RECORDS_SEARCHED: usize = 16;

/// Fails if a disk that the VM had is absent because its filesystem is. A new disk in its place
/// would hide the real one.
pub(crate) fn check_filesystem(disk: &DiskImage, context: &VmContext<'_>) -> Result<()> {
    if is_absent(&disk.path)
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

/// The disk as it is, or as it is to be created. What its base holds is left open.
pub(crate) fn describe(disk: &DiskImage) -> KnownDisk {
    let mut known = KnownDisk::of_storage(&disk.storage, disk.path.clone());
    known.location = locate(&disk.path);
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

/// Fails if an overlay's base has other content than it had. The content is returned if there was
/// one to compare it with.
pub(crate) fn check_base(
    disk: &DiskImage,
    base: &Path,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<BaseContent>> {
    let known = context
        .known_disk(&disk.path)
        .or_else(|| with_same_id(disk, context));
    let Some(KnownBase {
        path: earlier_path,
        content: Some(earlier),
    }) = known.and_then(|known| known.base.as_ref())
    else {
        return Ok(None);
    };
    if is_to_be_created(disk) {
        return Ok(None);
    }
    let now = base_content(base, Some(*earlier), context)?;
    if now.digest == earlier.digest {
        return Ok(Some(now));
    }

    let overlay = disk.path.display();
    if files::is_same_path(base, earlier_path) {
        let message = format!(
            "the base image {} has changed since {overlay} was last used, which would corrupt it",
            base.display()
        );
        let fix = format!(
            "put the earlier image back, or move the overlay away to start afresh; if the overlay \
             does fit this image, `ch-odorobo rm {}` forgets the earlier one",
            context.id
        );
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
    let path = disk.path.display();
    let created = match &disk.storage.base {
        Some(base) => format!("created {path} as a new overlay on {}", base.display()),
        None => format!("created {path} as a new, empty disk"),
    };
    let announcement = if context.known_disk(&disk.path).is_some() {
        Diagnostic::warning(format!("the disk that this VM had is gone; {created}"))
            .fix("if that is not meant, stop the VM and put the disk back")
    } else if let Some(earlier) = with_same_id(disk, context) {
        let earlier = earlier.path.display();
        Diagnostic::warning(format!(
            "{created}, in place of {earlier}, which is untouched"
        ))
        .fix("if that is not meant, stop the VM and correct `uri`")
    } else {
        Diagnostic::note(created)
    };
    announcement.at(disk.place.clone())
}

fn with_same_id<'a>(disk: &DiskImage, context: &VmContext<'a>) -> Option<&'a KnownDisk> {
    let mut disks = context.known_disks.iter();
    disks.find(|known| known.id.as_deref() == Some(&*disk.storage.id))
}

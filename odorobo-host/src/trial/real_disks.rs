//! Finds the images that back each overlay of a copy, and makes sure that nothing writes them.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use odorobo_model::config::ImageType;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::plan::{DiskImage, Resources, StockDisk};
use odorobo_model::text::shell_quote;
use odorobo_model::values::Size;

use crate::registry::Registry;
use crate::resources::disk_header::{self, Header};
use crate::resources::{Resource, VmContext, base_image, disk, disk_creation, disk_hazards};
use crate::volume;

/// What one of the real VM's disks would hold at its next start.
pub(super) struct RealDisk {
    /// The disk's image and then its base, as far as they exist. A disk that would be created blank
    /// has neither.
    pub layers: Vec<Layer>,
    /// Its size, if it is yet to be created and the manifest gives one.
    pub size: Option<Size>,
}

/// An image that nothing can write while `lock` is open.
pub(super) struct Layer {
    pub path: PathBuf,
    pub format: DiskFormat,
    pub lock: File,
}

/// Locks the disks of `storage` and then those of stock flags, and returns them in that order.
/// `context` is the real VM's.
pub(super) fn lock_all(
    resources: &Resources,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<RealDisk>> {
    let mut disks = Vec::new();
    for image in &resources.disks {
        let disk = of_image(image, context, warnings);
        disks.push(disk.map_err(|error| error.at(image.place.clone()))?);
    }
    for stock in &resources.stock_disks {
        let disk = of_stock_flag(stock, context, warnings);
        disks.push(disk.map_err(|error| match &stock.place {
            Some(place) => error.at(place.clone()),
            None => error,
        })?);
    }
    Ok(disks)
}

fn of_image(
    image: &DiskImage,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<RealDisk> {
    let storage = &image.storage;
    let mut disk = RealDisk {
        layers: Vec::new(),
        size: None,
    };
    let base = if disk::is_to_be_created(image) {
        disk_creation::check_base(storage)?;
        disk.size = storage.size;
        storage.base.clone()
    } else {
        let mut read_only_image = image.clone();
        read_only_image.storage.read_only = true;
        // This refuses a backing file that the manifest does not name.
        (&read_only_image).check(context, warnings)?;
        let format = storage.format();
        disk.layers
            .push(lock(&image.path, format, context.registry)?);
        Header::of_disk(&image.path, format)?.backing_file
    };
    if let Some(base) = base {
        let format = Header::of_base(&base)?.format;
        disk.layers.push(lock(&base, format, context.registry)?);
    }
    Ok(disk)
}

fn of_stock_flag(
    stock: &StockDisk,
    context: &VmContext<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<RealDisk> {
    let path = &stock.path;
    let file = open(path)?;
    disk::check_not_a_seed(&file, path, false, context, warnings)?;
    // Without a type, the VMM goes by the header.
    let header = match stock.image_type {
        Some(ImageType::Raw) => Header::of_disk(path, DiskFormat::Raw)?,
        Some(_) | None => Header::read(&file, path)?,
    };
    if header.backing_file.is_some() {
        let message = format!(
            "{} has a backing file, and could name any file of this host so",
            path.display()
        );
        return Err(Error::invalid(message).fix("give the disk in `storage`, with its `base`"));
    }
    Ok(RealDisk {
        layers: vec![lock(path, header.format, context.registry)?],
        size: None,
    })
}

fn open(path: &Path) -> Result<File> {
    disk_header::open(path)
        .cannot_at("open the disk", path)
        .map_err(|error| error.fix("name a disk that this user can read"))
}

/// Locks an image against writers, and fails if it has one. An overlay on an image that changes
/// would show its guest a corrupt filesystem.
fn lock(path: &Path, format: DiskFormat, registry: &Registry) -> Result<Layer> {
    let refusal = |writer: &str| {
        Error::conflict(format!(
            "the disk {} is being written by {writer}, so a copy of it would be corrupt",
            path.display()
        ))
    };
    if let Some(vm) = disk_hazards::running_writer(path, registry)? {
        let fix = format!(
            "stop it first: ch-odorobo stop {}; or try a manifest whose `uri` names a new file on `base`",
            shell_quote(&vm.name)
        );
        return Err(refusal(&format!("the running VM {}", vm.name)).fix(fix));
    }
    let lock = open(path)?;
    if !base_image::keep_writers_out(&lock)? || base_image::is_written_by_qemu(&lock) {
        return Err(refusal("another process").fix("stop that process, or wait until it has ended"));
    }
    if is_held_by_kernel(path) {
        return Err(refusal("this host, which has it mounted or mapped").fix("unmount it first"));
    }
    Ok(Layer {
        path: path.to_owned(),
        format,
        lock,
    })
}

/// Whether the path is a block device that is mounted, or is a part of another device. The kernel
/// refuses to open such a device exclusively.
fn is_held_by_kernel(path: &Path) -> bool {
    if !volume::is_block_device(path) {
        return false;
    }
    let opened = File::options()
        .read(true)
        .custom_flags(libc::O_EXCL)
        .open(path);
    opened.is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY))
}

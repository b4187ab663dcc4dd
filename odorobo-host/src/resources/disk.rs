//! A disk as a resource: it is checked against the manifest, and created if the manifest says how.
//!
//! A disk is never a leftover. Once it is created, nothing here removes it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{DiskFormat, Storage};
use odorobo_model::plan::DiskImage;
use rustix::fs::{CWD, RenameFlags};

use super::disk_header::{self, Header};
use super::resource::{Holdings, Resource, VmContext};
use crate::deadline::soon;
use crate::env::Environment;
use crate::{files, seed_image, sys};

impl Resource for &DiskImage {
    fn check(&self, context: &VmContext<'_>) -> Result<()> {
        let checked = if is_to_be_created(self) {
            check_creation(&self.storage, &self.path, context.env)
        } else {
            check_existing(&self.storage, &self.path, context)
        };
        checked.map_err(|error| error.at(self.place.clone()))
    }

    fn acquire(self, context: &VmContext<'_>, _: &mut Holdings) -> Result<()> {
        if is_to_be_created(self) {
            create(&self.storage, &self.path, context)
                .map_err(|error| error.at(self.place.clone()))?;
        }
        Ok(())
    }
}

/// The program that creates disks.
pub fn qemu_img(env: &Environment) -> Result<PathBuf> {
    env.programs("qemu-img").next().ok_or_else(|| {
        Error::host("creating a disk needs qemu-img, which is not on PATH")
            .fix("install qemu-utils (Debian) or qemu-img (Fedora)")
    })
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
        // Where locks cannot be tested, the VMM has the last word.
        Ok(!is_in_use.unwrap_or(false))
    };
    if soon(is_free)? {
        return Ok(());
    }
    let message = format!(
        "the disk {} is in use by another process",
        disk.path.display()
    );
    let fix = "stop the VM that has it, or give this one an overlay with `base`";
    Err(Error::conflict(message).fix(fix).at(disk.place.clone()))
}

/// Fails if the guest would take this disk for a seed, beside the one that we give it.
pub(crate) fn check_not_a_seed(file: &File, path: &Path, context: &VmContext<'_>) -> Result<()> {
    if context.has_seed && seed_image::has_seed_label(file) {
        let message = format!(
            "{} is labelled cidata, and the guest would see two seeds",
            path.display()
        );
        return Err(Error::invalid(message).fix("remove that disk, or `cloud_init`"));
    }
    Ok(())
}

fn is_to_be_created(disk: &DiskImage) -> bool {
    let says_how = disk.storage.base.is_some() || disk.storage.size.is_some();
    let is_absent = || {
        disk.path
            .symlink_metadata()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    disk.may_create && says_how && is_absent()
}

fn check_creation(storage: &Storage, path: &Path, env: &Environment) -> Result<()> {
    if let Some(base) = &storage.base {
        let base_size = Header::of_base(base)?.size;
        if storage.size.is_some_and(|size| size.bytes() < base_size) {
            let fix = format!(
                "make `size` at least {}MiB, or remove it",
                base_size.div_ceil(1 << 20)
            );
            return Err(Error::invalid(
                "`size` is smaller than the base image, and would cut it short",
            )
            .fix(fix));
        }
    }
    if !path.parent().is_some_and(Path::is_dir) {
        let message = format!("the folder of {} does not exist", path.display());
        return Err(Error::host(message).fix("create it"));
    }
    qemu_img(env)?;
    Ok(())
}

fn check_existing(storage: &Storage, path: &Path, context: &VmContext<'_>) -> Result<()> {
    let file = disk_header::open(path, !storage.read_only).map_err(|error| {
        let fix = if error.kind() == ErrorKind::NotFound {
            storage.uri.how_to_provide()
        } else {
            "name a disk that this user can write, or set `read_only`".to_owned()
        };
        Error::host(format!("cannot open the disk {}: {error}", path.display()))
            .fix(fix)
            .caused_by(error)
    })?;
    let header = Header::read(&file, path)?;
    check_format(storage, path, &header)?;
    check_base(storage, path, &header)?;
    check_not_a_seed(&file, path, context)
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
    let fix = "write `format: qcow2`, unless a guest has used it as raw and could have written \
        that header";
    Err(Error::invalid(message).fix(fix))
}

/// The VMM may follow an image only to the backing file that the manifest names as its `base`.
fn check_base(storage: &Storage, path: &Path, header: &Header) -> Result<()> {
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
    if let Some(base) = &storage.base
        && is_same_file(backing_file, base)
    {
        Header::of_base(base)?;
        return Ok(());
    }
    let backing_file = backing_file.display();
    let message = format!(
        "{name} has the backing file {backing_file}, which the manifest does not name as its `base`"
    );
    Err(Error::invalid(message).fix(format!("if you trust it, write `base: {backing_file}`")))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => false,
    }
}

/// Creates the disk whole or not at all, and never over another file.
fn create(storage: &Storage, path: &Path, context: &VmContext<'_>) -> Result<()> {
    let draft = path.with_file_name(format!(".odorobo-{}.new", context.id));
    let created =
        write_draft(storage, &draft, context.env).and_then(|()| put_in_place(&draft, path));
    // The draft is removed whether or not that worked.
    let removed = files::remove(&draft);
    created?;
    removed?;
    files::sync_folder(&path.with_file_name("."))
}

fn write_draft(storage: &Storage, draft: &Path, env: &Environment) -> Result<()> {
    // A draft that a crash left may be a second name of a disk that is in use, so it is not reused.
    files::remove(draft)?;
    let file = files::private_file()
        .create_new(true)
        .open(draft)
        .cannot_at("create", draft)?;

    let mut command = Command::new(qemu_img(env)?);
    command.args(["create", "-q", "-f", storage.format().name()]);
    if let Some(base) = &storage.base {
        let base_format = Header::of_base(base)?.format;
        command.args(["-F", base_format.name(), "-b"]).arg(base);
    }
    command.arg(draft);
    if let Some(size) = storage.size {
        command.arg(size.bytes().to_string());
    }
    let output = command.output().cannot("run qemu-img")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::host(format!("qemu-img failed: {}", said.trim())));
    }
    file.sync_all().cannot_at("sync", draft)
}

fn put_in_place(draft: &Path, path: &Path) -> Result<()> {
    if rustix::fs::renameat_with(CWD, draft, CWD, path, RenameFlags::NOREPLACE).is_ok() {
        return Ok(());
    }
    // NFS and some others have no RENAME_NOREPLACE. A hard link refuses to replace a file too.
    fs::hard_link(draft, path).cannot_at("create", path)
}

//! Creates a disk that is absent, through `qemu-img`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{DiskFormat, Storage};
use odorobo_model::plan::DiskImage;
use odorobo_model::spec::disks_folder;
use odorobo_model::values::Size;
use rustix::fs::{CWD, RenameFlags};

use super::disk_header::Header;
use super::fetched_base;
use super::resource::VmContext;
use crate::env::Environment;
use crate::files;
use crate::registry::CreatedDisk;

/// The program that creates and grows disks.
pub fn qemu_img(env: &Environment) -> Result<PathBuf> {
    env.programs("qemu-img").next().ok_or_else(|| {
        Error::host("creating or growing a disk needs qemu-img, which is not on PATH")
            .fix("install qemu-utils (Debian) or qemu-img (Fedora)")
    })
}

/// Finds what would keep the disk from being created.
pub(super) fn check(disk: &DiskImage, context: &VmContext<'_>) -> Result<()> {
    if fetched_base::lacking(disk).is_none() {
        check_base(&disk.storage).map_err(|error| error.at(disk.place_of_base.clone()))?;
    }
    let path = &disk.path;
    if !path.parent().is_some_and(Path::is_dir) && own_folder_of(path, context)?.is_none() {
        let message = format!("the folder of {} does not exist", path.display());
        return Err(Error::host(message).fix("create it"));
    }
    qemu_img(context.env)?;
    Ok(())
}

/// The VM's folder for disks in the state folder, if `path` is in it. That one is ours to create.
fn own_folder_of(path: &Path, context: &VmContext<'_>) -> Result<Option<PathBuf>> {
    let folder = disks_folder(&context.env.dirs()?.state, context.id);
    Ok((path.parent() == Some(&folder)).then_some(folder))
}

/// Checks that the disk's base, if it has one, can be read and fits into it.
pub(crate) fn check_base(storage: &Storage) -> Result<()> {
    let Some(base) = &storage.base else {
        return Ok(());
    };
    let base_size = Header::of_base(base)?.size;
    if storage.size.is_some_and(|size| size.bytes() < base_size) {
        let message = "`size` is smaller than the base image, and would cut it short";
        let fix = format!(
            "make `size` at least {}MiB, or remove it",
            base_size.div_ceil(1 << 20)
        );
        return Err(Error::invalid(message).fix(fix));
    }
    Ok(())
}

/// Creates the disk whole or not at all, and never over another file.
pub(super) fn create(storage: &Storage, path: &Path, context: &VmContext<'_>) -> Result<()> {
    if let Some(folder) = own_folder_of(path, context)? {
        files::private_folder(&folder)?;
        // Each of these may have just been given a new entry.
        for parent in folder.ancestors().skip(1).take(2) {
            files::sync_folder(parent)?;
        }
    }
    let draft = path.with_file_name(format!(".odorobo-{}.new", context.id));
    let created = write_draft(storage, &draft, context.env).and_then(|()| {
        // Without this note, `rm --disks` only keeps the disk. That is no reason not to create it.
        let _ = note_creation(&draft, path, context);
        put_in_place(&draft, path)
    });
    // The draft is removed whether or not that worked.
    let removed = files::remove(&draft);
    created?;
    removed?;
    files::sync_folder(&path.with_file_name("."))
}

fn note_creation(draft: &Path, path: &Path, context: &VmContext<'_>) -> Result<()> {
    let file = draft.metadata().cannot_at("inspect", draft)?;
    context
        .registry
        .note_created(context.id, CreatedDisk::of(path, &file))
}

fn write_draft(storage: &Storage, draft: &Path, env: &Environment) -> Result<()> {
    // A draft that a crash left may be a second name of a disk that is in use, so it is not reused.
    files::remove(draft)?;
    let file = files::private_file()
        .create_new(true)
        .open(draft)
        .cannot_at("create", draft)?;

    let mut backing = None;
    if let Some(base) = &storage.base {
        backing = Some((base.as_path(), Header::of_base(base)?.format));
    }
    let image = NewImage {
        format: storage.format(),
        backing,
        size: storage.size,
    };
    image.write(draft, env)?;
    file.sync_all().cannot_at("sync", draft)
}

/// An image that holds no data of its own yet.
pub(crate) struct NewImage<'a> {
    pub format: DiskFormat,
    /// The image that it lies on, with that one's format.
    pub backing: Option<(&'a Path, DiskFormat)>,
    /// The default is the size of the backing file.
    pub size: Option<Size>,
}

impl NewImage<'_> {
    pub fn write(&self, path: &Path, env: &Environment) -> Result<()> {
        let mut command = Command::new(qemu_img(env)?);
        command.args(["create", "-q", "-f", self.format.name()]);
        if let Some((file, format)) = self.backing {
            command.args(["-F", format.name(), "-b"]).arg(file);
        }
        command.arg(path);
        if let Some(size) = self.size {
            command.arg(size.bytes().to_string());
        }
        run_qemu_img(command)
    }
}

pub(crate) fn run_qemu_img(mut command: Command) -> Result<()> {
    check_qemu_img(&command.output().cannot("run qemu-img")?)
}

/// Fails with the words of a `qemu-img` that has failed.
pub(crate) fn check_qemu_img(output: &Output) -> Result<()> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::host(format!("qemu-img failed: {}", said.trim())));
    }
    Ok(())
}

fn put_in_place(draft: &Path, path: &Path) -> Result<()> {
    if rustix::fs::renameat_with(CWD, draft, CWD, path, RenameFlags::NOREPLACE).is_ok() {
        return Ok(());
    }
    // NFS and some others have no RENAME_NOREPLACE. A hard link refuses to replace a file too.
    fs::hard_link(draft, path).cannot_at("create", path)
}

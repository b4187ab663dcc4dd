//! Creates a disk that is absent, through `qemu-img`.

use std::fs;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;
use odorobo_model::spec::disks_folder;
use rustix::fs::{CWD, RenameFlags};

use super::disk_header::Header;
use super::fetched_base;
use super::qemu_img::{self, ImageFile, NewImage};
use super::resource::VmContext;
use crate::env::Environment;
use crate::files;
use crate::registry::CreatedDisk;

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
    qemu_img::program(context.env)?;
    Ok(())
}

/// The VM's folder for disks in the state folder, if `path` is in it. No other folder is created
/// for a disk.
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

/// Creates the disk under a temporary name and then renames it, so that it is never seen half
/// written. An existing file is never replaced.
pub(super) fn create(storage: &Storage, path: &Path, context: &VmContext<'_>) -> Result<()> {
    if let Some(folder) = own_folder_of(path, context)? {
        files::private_folder(&folder)?;
        // The folder and its parent may both be new, so the entries for both are made durable.
        for parent in folder.ancestors().skip(1).take(2) {
            files::sync_folder(parent)?;
        }
    }
    let draft = path.with_file_name(format!(".odorobo-{}.new", context.id));
    let created = write_draft(storage, &draft, context.env).and_then(|()| {
        // If the note cannot be written, `rm --disks` will keep the disk. That is no reason to
        // fail.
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
        backing = Some(ImageFile::new(base, Header::of_base(base)?.format));
    }
    let image = NewImage {
        format: storage.format(),
        backing,
        size: storage.size,
    };
    image.write(draft, env)?;
    file.sync_all().cannot_at("sync", draft)
}

fn put_in_place(draft: &Path, path: &Path) -> Result<()> {
    if rustix::fs::renameat_with(CWD, draft, CWD, path, RenameFlags::NOREPLACE).is_ok() {
        return Ok(());
    }
    // NFS and some others have no RENAME_NOREPLACE. A hard link refuses to replace a file too.
    fs::hard_link(draft, path).cannot_at("create", path)
}

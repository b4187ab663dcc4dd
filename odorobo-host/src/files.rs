//! File operations with the guarantees that the rest relies on: bounded, private, atomic.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};

/// Reads a file or a pipe, failing with `FileTooLarge` rather than read past `limit`.
pub fn read_bounded(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Standard input may be a socket, or another user's pipe, and then cannot be opened again.
    let file = if path == Path::new("/dev/stdin") {
        File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    let mut bytes = Vec::with_capacity(size.min(limit));
    if size > limit || file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("larger than the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(bytes)
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn remove(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path))
        .map(drop)
        .cannot_at("remove", path)
}

/// The names in a folder; none if it is absent.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = if_present(fs::read_dir(folder)).cannot_at("list", folder)?;
    let name = |entry: io::Result<fs::DirEntry>| {
        entry.map(|entry| entry.file_name().to_string_lossy().into_owned())
    };
    entries
        .into_iter()
        .flatten()
        .map(name)
        .collect::<io::Result<_>>()
        .cannot_at("list", folder)
}

/// Makes a folder that only this user can enter, or checks that the existing one is this user's.
pub fn private_folder(path: &Path) -> Result<()> {
    let metadata = path.symlink_metadata().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        path.symlink_metadata()
    });
    let metadata = metadata.cannot_at("create", path)?;
    // A link must be ours as well as the folder behind it.
    let target = if metadata.is_symlink() {
        path.metadata().cannot_at("open", path)?
    } else {
        metadata.clone()
    };
    let user = rustix::process::geteuid().as_raw();
    if !target.is_dir() || metadata.uid() != user || target.uid() != user {
        return Err(Error::host(format!(
            "{} is not a folder of this user's",
            path.display()
        )));
    }
    Ok(())
}

/// Options that create a file for its owner alone, and follow no link.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW);
    options
}

/// A file with no name, in memory, which can be sealed.
pub fn in_memory(name: &str) -> Result<File> {
    let flags = rustix::fs::MemfdFlags::CLOEXEC | rustix::fs::MemfdFlags::ALLOW_SEALING;
    rustix::fs::memfd_create(format!("odorobo-{name}"), flags)
        .map(File::from)
        .cannot("create a file in memory")
}

/// The name under which `path` is prepared. It is fixed, so a crash leaves at most one, which the next try reuses.
pub fn draft_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".new");
    name.into()
}

/// Replaces a file in one step, once `fill` has written it and it is synced. The caller keeps other writers out.
pub fn replace_with(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let draft = draft_of(path);
    let file = private_file()
        .truncate(true)
        .open(&draft)
        .cannot_at("write", path)?;
    let replace = || {
        file.sync_all()
            .and_then(|()| fs::rename(&draft, path))
            .cannot_at("write", path)
    };
    fill(&file)
        .and_then(|()| replace())
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

pub fn replace_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let mut json = serde_json::to_vec_pretty(value).cannot_at("write", path)?;
    json.push(b'\n');
    replace_with(path, |mut file| {
        file.write_all(&json).cannot_at("write", path)
    })
}

/// Points a symbolic link elsewhere in one step.
pub fn replace_link(link: &Path, target: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|current| current == target) {
        return Ok(());
    }
    let draft = draft_of(link);
    remove(&draft)?;
    std::os::unix::fs::symlink(target, &draft)
        .and_then(|()| fs::rename(&draft, link))
        .cannot_at("create", link)
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .cannot_at("sync", folder)
}

/// Lets a descriptor pass through `exec`.
pub fn inherit(descriptor: impl std::os::fd::AsFd) -> Result<()> {
    rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())
        .cannot("pass a descriptor to the VMM")
}

/// Whether this user can run the file.
pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
}

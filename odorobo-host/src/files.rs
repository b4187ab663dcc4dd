//! File operations with the guarantees that the rest relies on: bounded, private and atomic.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Digest;
use rustix::fs::{Access, MemfdFlags};

/// Reads a file or a pipe. Fails with `FileTooLarge` rather than read more than `limit` bytes.
pub fn read_bounded(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Standard input may be a socket or another user's pipe, which cannot be opened again by name.
    let file = if path == Path::new("/dev/stdin") {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    read_to_limit(file, limit)
}

/// As [`read_bounded`], for a regular file alone. So it neither waits for a pipe's writer, nor takes
/// input that is meant for another reader.
pub(crate) fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    if !is_regular(path)? {
        return Err(io::Error::other(
            "not a regular file, so it is read only by a start or `apply`",
        ));
    }
    read_to_limit(File::open(path)?, limit)
}

/// Whether the path is a regular file, which another process would find there too.
pub fn is_regular(path: &Path) -> io::Result<bool> {
    Ok(!names_descriptor(path) && path.metadata()?.is_file())
}

/// Whether the path names a descriptor of this process, and so means nothing later.
pub(crate) fn names_descriptor(path: &Path) -> bool {
    let folders = ["/dev/stdin", "/dev/fd", "/proc/self/fd"];
    folders.iter().any(|folder| path.starts_with(folder))
}

/// A digest of a file's inode, size and times. If the digest is unchanged, so is the file's
/// content.
pub fn stamp(file: &fs::Metadata) -> Digest {
    let place_and_size = [file.ino(), file.size()].map(u64::to_be_bytes);
    let times = [
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    Digest::of_parts(
        place_and_size
            .into_iter()
            .chain(times.map(i64::to_be_bytes)),
    )
}

/// The error for a file that has more than `limit` bytes.
pub fn too_large(limit: usize) -> io::Error {
    let message = format!("larger than the limit of {} MiB", limit >> 20);
    io::Error::new(ErrorKind::FileTooLarge, message)
}

fn read_to_limit(file: File, limit: usize) -> io::Result<Vec<u8>> {
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    if size > limit {
        return Err(too_large(limit));
    }
    // A pipe has no size, so only reading past the limit shows that it is too large.
    let mut bytes = Vec::with_capacity(size);
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The canonical form of a path, without symbolic links, `.` and `..`.
///
/// The file need not exist. A missing folder is assumed not to have been a link.
pub fn real_path(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(component);
        if real.is_symlink()
            && let Ok(target) = real.canonicalize()
        {
            real = target;
        }
    }
    real
}

/// When the file was last written, if it exists.
pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// Whether it is certain that nothing has this path, not even a link that leads nowhere.
pub fn is_gone(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Whether two paths lead to the same place.
pub fn is_same_path(one: &Path, other: &Path) -> bool {
    one == other || real_path(one) == real_path(other)
}

/// Whether an open file is still the one at `path`. If it is not, its lock keeps nobody out.
pub(crate) fn is_still_at(file: &File, path: &Path) -> Result<bool> {
    let Some(at_path) = if_present(path.metadata()).cannot_at("inspect", path)? else {
        return Ok(false);
    };
    Ok(at_path.ino() == file.metadata().cannot_at("inspect", path)?.ino())
}

/// Whether the path is a file that this user can run.
pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

/// Removes a file, if it exists.
pub fn remove(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).cannot_at("remove", path)?;
    Ok(())
}

/// Removes a folder with all that it holds, if it exists.
pub fn remove_folder(path: &Path) -> Result<()> {
    if_present(fs::remove_dir_all(path)).cannot_at("remove", path)?;
    Ok(())
}

/// The names in a folder. A folder that is absent has none.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some(entries) = if_present(fs::read_dir(folder)).cannot_at("list", folder)? {
        for entry in entries {
            let name = entry.cannot_at("list", folder)?.file_name();
            names.push(name.to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

/// The id of the user that this process runs as.
pub(crate) fn this_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The file's owner, or this process's user if the file does not exist.
pub(crate) fn owner_of(path: &Path) -> u32 {
    path.metadata().map_or(this_user(), |file| file.uid())
}

/// Whether the path is itself a folder, and is this user's.
pub(crate) fn is_folder_of(user: u32, path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|entry| entry.is_dir() && entry.uid() == user)
}

/// The path of a folder of this user's in `/dev/shm`, which may not exist yet.
///
/// Any user can take a name there. If another has taken this one, `.1`, `.2` and so on are added.
pub(crate) fn shared_memory_folder(user: u32, name: &str) -> PathBuf {
    let shared = Path::new("/dev/shm");
    let mut path = shared.join(name);
    if is_folder_of(user, &path) {
        return path;
    }
    // A folder that was made under a later name stays in use when the first comes free.
    let prefix = format!("{name}.");
    for other in names_in(shared).unwrap_or_default() {
        if other.starts_with(&prefix) && is_folder_of(user, &shared.join(&other)) {
            return shared.join(other);
        }
    }
    let mut number = 0;
    while path.symlink_metadata().is_ok() {
        number += 1;
        path = shared.join(format!("{prefix}{number}"));
    }
    path
}

/// Opens a private file, and creates it if need be. If root does so in another user's folder, the
/// file becomes that user's, who would otherwise be locked out.
pub fn open_for_folders_owner(path: &Path) -> io::Result<File> {
    let file = match private_file().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return private_file().open(path),
        created => created?,
    };
    let folder = path.with_file_name(".").metadata()?;
    if folder.uid() != this_user() {
        fchown(&file, Some(folder.uid()), Some(folder.gid()))?;
    }
    Ok(file)
}

/// Makes a folder that only this user can enter, or checks that the existing one is this user's.
pub fn private_folder(path: &Path) -> Result<()> {
    let entry = match path.symlink_metadata() {
        Ok(entry) => entry,
        Err(_) => {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(path)
                .cannot_at("create", path)?;
            path.symlink_metadata().cannot_at("create", path)?
        }
    };
    // If the path is a link, both the link and the folder behind it must be ours.
    let folder = if entry.is_symlink() {
        path.metadata().cannot_at("open", path)?
    } else {
        entry.clone()
    };
    let user = this_user();
    if !folder.is_dir() || entry.uid() != user || folder.uid() != user {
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

/// A file in memory, which has no path and can be sealed. `name` only labels it in `/proc`.
pub fn in_memory(name: &str) -> Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let descriptor = rustix::fs::memfd_create(format!("odorobo-{name}"), flags)
        .cannot("create a file in memory")?;
    Ok(descriptor.into())
}

/// The name under which `path` is prepared. It is always the same, so crashes leave at most one
/// draft, which the next try reuses.
pub(crate) fn draft_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".new");
    name.into()
}

/// Replaces a file in one step, once `fill` has written its new content and that is synced.
/// The caller keeps other writers out.
pub fn replace_with(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let draft = draft_of(path);
    let file = private_file()
        .truncate(true)
        .open(&draft)
        .cannot_at("write", path)?;
    let replace = || {
        fill(&file)?;
        file.sync_all().cannot_at("write", path)?;
        fs::rename(&draft, path).cannot_at("write", path)
    };
    let replaced = replace();
    if replaced.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    }
    replaced
}

/// Replaces a file with `value` as JSON, in one step.
pub(crate) fn replace_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let json = json_of(value, path)?;
    replace_with(path, |mut file| {
        file.write_all(&json).cannot_at("write", path)
    })
}

/// The bytes that [`replace_json`] writes to `path`.
pub(crate) fn json_of(value: &impl serde::Serialize, path: &Path) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(value).cannot_at("write", path)?;
    json.push(b'\n');
    Ok(json)
}

/// Points a symbolic link at `target`, in one step.
pub(crate) fn replace_link(link: &Path, target: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|current| current == target) {
        return Ok(());
    }
    let draft = draft_of(link);
    remove(&draft)?;
    symlink(target, &draft).cannot_at("create", link)?;
    fs::rename(&draft, link).cannot_at("create", link)
}

/// Makes the names in a folder durable.
pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    let folder = File::open(path).cannot_at("sync", path)?;
    folder.sync_all().cannot_at("sync", path)
}

/// Makes a file's name durable, with the names of the folders that lead to it. A folder that this
/// user may not open was not made by this user, and is passed over.
pub fn sync_path(path: &Path) -> Result<()> {
    for folder in path.ancestors().skip(1) {
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            // A read-only filesystem further up may have no such call.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::InvalidInput
                ) => {}
            synced => synced.cannot_at("sync", folder)?,
        }
    }
    Ok(())
}

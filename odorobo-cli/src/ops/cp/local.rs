//! The host's files.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use odorobo_host::files::{if_present, private_file};
use odorobo_host::registry::Registry;
use odorobo_model::diagnostic::{Error, Result};

use super::tree::{Chunk, Chunks, DRAFT_PREFIX, Entry, Tree};
use crate::guest::protocol::CHUNK;
use crate::ops::disk_users::find_user;

pub struct Local<'a> {
    /// The registry tells which files are disks of VMs, and so must not be replaced.
    pub registry: &'a Registry,
}

fn failed(error: io::Error) -> Error {
    Error::host(error.to_string()).caused_by(error)
}

fn entry(name: PathBuf, metadata: &Metadata) -> Entry {
    Entry {
        name,
        mode: metadata.mode(),
        size: metadata.size(),
    }
}

/// Makes a temporary file or link beside `path`. It is removed again unless it is renamed to
/// `path`.
fn draft_for<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> Result<tempfile::NamedTempFile<T>> {
    let folder = path.with_file_name(".");
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX);
    builder.make_in(folder, make).map_err(failed)
}

/// Ignores a lack of permission. Only root can give a file away, and some filesystems have neither
/// owners nor modes.
fn if_permitted(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        other => other.map_err(failed),
    }
}

impl Local<'_> {
    /// Returns the metadata of the regular file at this path, if there is one. Fails unless the
    /// path is free, or has a file or a link that may be replaced.
    fn file_to_replace(&self, path: &Path) -> Result<Option<Metadata>> {
        let Some(metadata) = if_present(path.symlink_metadata()).map_err(failed)? else {
            return Ok(None);
        };
        if !metadata.is_file() && !metadata.is_symlink() {
            return Err(Error::conflict("it exists, and is not a file"));
        }
        if let Some(vm) = find_user(self.registry, path, None)? {
            let message = format!("the VM {} has it as a disk or a base", vm.name);
            return Err(Error::conflict(message).fix("copy to another place"));
        }
        Ok(metadata.is_file().then_some(metadata))
    }
}

impl Tree for Local<'_> {
    fn describe(&self, path: &Path) -> String {
        path.display().to_string()
    }

    fn resolve(&mut self, path: &Path) -> Result<Option<Entry>> {
        let Some(metadata) = if_present(path.metadata()).map_err(failed)? else {
            return Ok(None);
        };
        if !metadata.is_file() && !metadata.is_dir() {
            // The caller rejects such a file. Its path is not resolved, which would fail for a pipe
            // that is reached through /proc.
            return Ok(Some(entry(path.to_owned(), &metadata)));
        }
        let real = path.canonicalize().map_err(failed)?;
        Ok(Some(entry(real, &metadata)))
    }

    fn list(&mut self, folder: &Path) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in fs::read_dir(folder).map_err(failed)? {
            let found = found.map_err(failed)?;
            if let Some(metadata) = if_present(found.metadata()).map_err(failed)? {
                entries.push(entry(found.file_name().into(), &metadata));
            }
        }
        Ok(entries)
    }

    fn read<'a>(&'a mut self, file: &'a Path) -> Result<Chunks<'a>> {
        let file = File::open(file).map_err(failed)?;
        Ok(Box::new(move || {
            let mut bytes = Vec::with_capacity(CHUNK);
            let mut chunk = (&file).take(CHUNK as u64);
            let size = chunk.read_to_end(&mut bytes).map_err(failed)?;
            Ok(Chunk {
                bytes,
                is_last: size < CHUNK,
            })
        }))
    }

    fn read_link(&mut self, link: &Path) -> Result<PathBuf> {
        fs::read_link(link).map_err(failed)
    }

    fn write(&mut self, file: &Path, mode: u32, mut chunks: Chunks<'_>) -> Result<()> {
        let replaced = self.file_to_replace(file)?;
        let draft = draft_for(file, |path| private_file().create_new(true).open(path))?;
        loop {
            let chunk = chunks()?;
            draft.as_file().write_all(&chunk.bytes).map_err(failed)?;
            if chunk.is_last {
                break;
            }
        }
        if let Some(replaced) = replaced {
            if_permitted(fchown(&draft, Some(replaced.uid()), Some(replaced.gid())))?;
        }
        if_permitted(
            draft
                .as_file()
                .set_permissions(Permissions::from_mode(mode)),
        )?;
        draft.persist(file).map_err(|error| failed(error.error))?;
        Ok(())
    }

    fn make_link(&mut self, link: &Path, target: &Path) -> Result<()> {
        self.file_to_replace(link)?;
        let draft = draft_for(link, |path| symlink(target, path))?;
        draft.persist(link).map_err(|error| failed(error.error))
    }

    fn make_folder(&mut self, folder: &Path) -> Result<bool> {
        match DirBuilder::new().mode(0o700).create(folder) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failed(error)),
            Err(_) if folder.symlink_metadata().map_err(failed)?.is_dir() => Ok(false),
            Err(_) => Err(Error::conflict("it exists, and is not a folder")),
        }
    }

    fn set_mode(&mut self, folder: &Path, mode: u32) -> Result<()> {
        if_permitted(fs::set_permissions(folder, Permissions::from_mode(mode)))
    }
}

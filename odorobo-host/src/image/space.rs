//! Checks that there is room for a set of copies, before any of them is begun.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use rustix::fs::Access;

use crate::files;

/// This much stays free, since running guests and the registry may be on the same filesystem.
const RESERVE_BYTES: u64 = 1 << 20;

/// The bytes that are to be written to each filesystem, by its device number. Each total has a
/// folder on that filesystem with it.
#[derive(Default)]
pub struct SpaceNeeds(BTreeMap<u64, (PathBuf, u64)>);

impl SpaceNeeds {
    /// Counts `bytes` for a file or a folder, which need not exist yet. Fails if this user cannot
    /// write there.
    pub fn add(&mut self, path: &Path, bytes: u64) -> Result<()> {
        let (device, folder) = device_of(path)?;
        rustix::fs::access(&folder, Access::WRITE_OK)
            .cannot_at("write to", &folder)
            .map_err(|error| error.fix("give this user that right, or choose another folder"))?;
        let (_, total) = self.0.entry(device).or_insert((folder, RESERVE_BYTES));
        *total = total.saturating_add(bytes);
        Ok(())
    }

    /// Fails if a filesystem has too little room.
    pub fn check(&self) -> Result<()> {
        for (folder, needed) in self.0.values() {
            let filesystem = rustix::fs::statvfs(folder).cannot_at("inspect", folder)?;
            let free = filesystem.f_bavail.saturating_mul(filesystem.f_frsize);
            // A filesystem without a limit reports no blocks at all.
            if filesystem.f_blocks != 0 && free < *needed {
                let message = format!(
                    "there is not enough space in {}: {} MiB are needed, and {} MiB are free",
                    folder.display(),
                    needed.div_ceil(1 << 20),
                    free >> 20
                );
                return Err(Error::host(message).fix("make room there; nothing has been changed"));
            }
        }
        Ok(())
    }
}

/// Whether two paths, which need not exist yet, are on one filesystem.
pub(crate) fn is_same_filesystem(one: &Path, other: &Path) -> Result<bool> {
    Ok(device_of(one)?.0 == device_of(other)?.0)
}

/// Finds the nearest folder at or above `path` that exists. Returns its device number and its path.
fn device_of(path: &Path) -> Result<(u64, PathBuf)> {
    let real = files::real_path(path);
    let folder = real
        .ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(&real);
    let device = folder.metadata().cannot_at("inspect", folder)?.dev();
    Ok((device, folder.to_owned()))
}

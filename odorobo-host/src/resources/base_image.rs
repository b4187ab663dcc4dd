//! Protects an overlay's base image from changes. A lock keeps writers out while the VM runs, and a
//! digest detects a change that was made while it was stopped.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Digest;

use super::blocks::BlockReader;
use super::disk_header;
use crate::deadline::soon;
use crate::files;
use crate::registry::BaseContent;
use crate::sys::{self, OfdLock};

/// QEMU's programs take a shared lock on this byte to forbid writes to an image. The VMM's lock on
/// a writable disk conflicts with it too. Locking the whole file instead would also keep QEMU's
/// readers out.
const NO_WRITERS_BYTE: i64 = 201;

/// QEMU's programs take a shared lock on this byte while they write an image.
const WRITING_BYTE: i64 = 101;

const BLOCK_SIZE: usize = 1 << 20;

/// The digest ends after this many blocks of data, so that no start takes many minutes.
const MAX_BLOCKS: usize = 8 << 10;

fn open(base: &Path) -> Result<File> {
    disk_header::open(base).cannot_at("open the base image", base)
}

/// Keeps other VMMs and `qemu-img` from writing the base, for as long as the file is open. The VMM
/// takes no lock on a base itself.
pub(crate) fn lock(base: &Path) -> Result<File> {
    let file = open(base)?;
    if keep_writers_out(&file)? {
        return Ok(file);
    }
    let message = format!(
        "another process is writing the base image {}",
        base.display()
    );
    Err(Error::conflict(message).fix("stop it; an overlay needs a base that nothing writes"))
}

/// Takes the lock of [`lock`] on an open image. Returns false if a VMM is writing it.
pub(crate) fn keep_writers_out(image: &File) -> Result<bool> {
    // On a filesystem without locks this succeeds. The registry still detects this host's other
    // VMs.
    soon(|| Ok(sys::try_lock(image, OfdLock::Shared(NO_WRITERS_BYTE)).unwrap_or(true)))
}

/// Whether one of QEMU's programs is writing the image.
pub(crate) fn is_written_by_qemu(image: &File) -> bool {
    sys::is_byte_locked(image, WRITING_BYTE).unwrap_or(false)
}

/// Whether a VMM has the base as a writable disk.
pub(super) fn is_being_written(base: &Path) -> bool {
    open(base).is_ok_and(|file| sys::is_write_locked(&file).unwrap_or(false))
}

/// The base's present content. If one of `known` has the file's present stamp, the file has not
/// changed since, and is not read.
pub fn content(base: &Path, known: impl IntoIterator<Item = BaseContent>) -> Result<BaseContent> {
    let file = open(base)?;
    let stamp = files::stamp(&file.metadata().cannot_at("inspect", base)?);
    if let Some(content) = known.into_iter().find(|content| content.stamp == stamp) {
        return Ok(content);
    }
    let digest = digest_of(&file).cannot_at("read the base image", base)?;
    Ok(BaseContent { digest, stamp })
}

/// A digest of the file's size, and of each block that is not all zeros. Holes therefore need not
/// be read, and a copy has the same digest whether or not it is sparse. Records store this digest,
/// so its definition must not change.
fn digest_of(mut file: &File) -> io::Result<Digest> {
    let size = file.seek(SeekFrom::End(0))?;
    let mut parts = vec![Digest::of(&size.to_be_bytes())];
    let mut reader = BlockReader::new(file, size, BLOCK_SIZE);
    while parts.len() <= MAX_BLOCKS
        && let Some(block) = reader.next_block()?
    {
        if !block.is_all_zeros {
            let offset = block.offset.to_be_bytes();
            parts.push(Digest::of_parts([&offset[..], block.bytes]));
        }
    }
    Ok(Digest::of_parts(parts.iter().map(Digest::prefix::<32>)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_digest_follows_the_bytes_and_not_the_holes() {
        let size = 3 * BLOCK_SIZE + 5;
        let digest_with = |offset: usize, is_sparse: bool| {
            let file = tempfile::tempfile().unwrap();
            file.set_len(size as u64).unwrap();
            if !is_sparse {
                file.write_all_at(&vec![0; size], 0).unwrap();
            }
            file.write_all_at(b"x", offset as u64).unwrap();
            digest_of(&file).unwrap().hex()
        };
        let mut digests = std::collections::BTreeSet::new();
        for offset in [0, 9000, BLOCK_SIZE, BLOCK_SIZE + 9000, size - 1] {
            assert_eq!(digest_with(offset, true), digest_with(offset, false));
            assert!(digests.insert(digest_with(offset, true)));
        }
    }
}

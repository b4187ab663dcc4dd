//! Reads, copies and hashes an image in time that grows with its data, and not with its holes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::Digest;
use rustix::fs::{Mode, OFlags};
use sha2::{Digest as _, Sha256};

pub use crate::resources::blocks::Advance;
use crate::resources::blocks::{self, BlockReader};
use crate::resources::disk_header;

/// Stored digests depend on this size, so it must not change.
const BLOCK_BYTES: usize = 64 << 10;

/// A file or a block device that is open for reading.
pub struct Image {
    file: File,
    path: PathBuf,
    /// Its length, holes included.
    pub size: u64,
}

impl Image {
    /// Opens the image at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = disk_header::open(path).cannot_at("open", path)?;
        Ok(Self {
            size: file.seek(SeekFrom::End(0)).cannot_at("read", path)?,
            file,
            path: path.to_owned(),
        })
    }

    /// About how many bytes of data the image has. On a filesystem that compresses, this is too
    /// low.
    pub fn data_bytes(&self) -> u64 {
        let stored = self
            .file
            .metadata()
            .map_or(self.size, |file| file.blocks() * 512);
        stored.min(self.size)
    }

    /// Calls `take` with the offset and the bytes of each block that is not all zeros.
    pub fn for_each_block(
        &self,
        advance: Advance<'_>,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut reader = BlockReader::new(&self.file, self.size, BLOCK_BYTES);
        while let Some(block) = reader.next_block().cannot_at("read", &self.path)? {
            if !block.is_all_zeros {
                take(block.offset, block.bytes)?;
            }
            advance(block.bytes.len() as u64)?;
        }
        Ok(())
    }

    /// A digest of the image's content, which is the same whether zeros are stored or are holes.
    pub fn digest(&self, advance: Advance<'_>) -> Result<Digest> {
        let mut hash = BlockHash::new(self.size);
        self.for_each_block(advance, |offset, block| {
            hash.add(offset, block);
            Ok(())
        })?;
        Ok(hash.finish())
    }

    /// The digest that `sha256sum` prints. Unlike [`digest`](Self::digest), this has to read the
    /// holes.
    pub fn sha256(&self, advance: Advance<'_>) -> Result<Digest> {
        blocks::sha256(&self.file, &self.path, advance)
    }

    /// Copies the image into the empty file `copy`, which is at `path`, and does not sync it.
    /// Returns whether the copy is a reflink, which shares its blocks with the image.
    pub fn copy_to(&self, copy: &File, path: &Path, advance: Advance<'_>) -> Result<bool> {
        if rustix::fs::ioctl_ficlone(copy, &self.file).is_ok() {
            advance(self.data_bytes())?;
            return Ok(true);
        }
        copy.set_len(self.size).cannot_at("write", path)?;
        self.for_each_block(advance, |offset, block| {
            copy.write_all_at(block, offset).cannot_at("write", path)
        })?;
        Ok(false)
    }

    /// Writes the host's cached changes of the image to its storage.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().cannot_at("sync", &self.path)
    }

    /// Syncs the image and drops it from the host's cache, so that the next read shows what the
    /// storage really holds.
    pub fn sync_and_forget(&self) -> Result<()> {
        self.sync()?;
        let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        Ok(())
    }

    /// Whether a VMM or another program has a lock on the image.
    pub fn is_in_use(&self) -> bool {
        crate::sys::is_locked(&self.file).unwrap_or(false)
    }
}

/// Builds the digest of [`Image::digest`] from an image's blocks.
pub struct BlockHash(Sha256);

impl BlockHash {
    /// Starts the digest of an image of this size.
    pub fn new(size: u64) -> Self {
        Self(Sha256::new_with_prefix(size.to_be_bytes()))
    }

    /// Adds the next block that is not all zeros.
    pub fn add(&mut self, offset: u64, block: &[u8]) {
        self.0.update(offset.to_be_bytes());
        self.0.update(block);
    }

    /// Returns the digest of the blocks that were added.
    pub fn finish(self) -> Digest {
        <[u8; 32]>::from(self.0.finalize()).into()
    }
}

/// Whether a copy of `file` that is made in `folder` would be a reflink, and so take neither time nor
/// room.
pub fn can_reflink(file: &Path, folder: &Path) -> bool {
    try_reflink(file, folder).is_ok()
}

/// Makes a reflink between two empty files without names, one beside `file` and one in `folder`.
fn try_reflink(file: &Path, folder: &Path) -> io::Result<()> {
    let unnamed_file_in = |folder: &Path| {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        rustix::fs::open(folder, flags, Mode::RUSR)
    };
    let nearest_existing = folder
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(folder);
    let source = unnamed_file_in(&file.canonicalize()?.with_file_name("."))?;
    let copy = unnamed_file_in(nearest_existing)?;
    Ok(rustix::fs::ioctl_ficlone(copy, source)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_digest_follows_every_byte_and_not_the_holes() {
        let size = 3 * BLOCK_BYTES + 5;
        let digest_with = |offset: usize, size: usize, is_sparse: bool| {
            let file = tempfile::NamedTempFile::new().unwrap();
            file.as_file().set_len(size as u64).unwrap();
            if !is_sparse {
                file.as_file().write_all_at(&vec![0; size], 0).unwrap();
            }
            file.as_file().write_all_at(b"x", offset as u64).unwrap();
            let image = Image::open(file.path()).unwrap();
            image.digest(&mut |_| Ok(())).unwrap().hex()
        };
        let mut digests = BTreeSet::from([digest_with(0, size + 1, true)]);
        for offset in [0, 9000, BLOCK_BYTES, BLOCK_BYTES + 9000, size - 1] {
            assert_eq!(
                digest_with(offset, size, true),
                digest_with(offset, size, false)
            );
            assert!(digests.insert(digest_with(offset, size, true)));
        }
    }
}

//! Reads, copies and hashes an image in time that grows with its data, and not with its holes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::Digest;
use rustix::io::Errno;
use sha2::{Digest as _, Sha256};

use crate::resources::disk_header;

/// Digests are stored, so this must not change.
const BLOCK_BYTES: usize = 64 << 10;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// Is told how many further bytes have been read. An error ends the work.
pub type Advance<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// A file or a block device that is open for reading.
pub struct Image {
    file: File,
    path: PathBuf,
    /// Its length, holes included.
    pub size: u64,
}

impl Image {
    /// Opens it.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = disk_header::open(path, false).cannot_at("open", path)?;
        Ok(Self {
            size: file.seek(SeekFrom::End(0)).cannot_at("read", path)?,
            file,
            path: path.to_owned(),
        })
    }

    /// About how many bytes of data it has. A filesystem that compresses stores fewer.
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
        let mut buffer = vec![0; BLOCK_BYTES];
        let mut offset = 0;
        while offset < self.size {
            match rustix::fs::seek(&self.file, rustix::fs::SeekFrom::Data(offset)) {
                Ok(data) => offset = data - data % BLOCK_BYTES as u64,
                Err(Errno::NXIO) => break,
                // A block device has no holes to tell of.
                Err(_) => {}
            }
            let left = usize::try_from(self.size.saturating_sub(offset)).unwrap_or(usize::MAX);
            let block = &mut buffer[..left.min(BLOCK_BYTES)];
            self.file
                .read_exact_at(block, offset)
                .cannot_at("read", &self.path)?;
            if *block != ZEROS[..block.len()] {
                take(offset, block)?;
            }
            advance(block.len() as u64)?;
            offset += BLOCK_BYTES as u64;
        }
        Ok(())
    }

    /// The digest of all its content, which is the same whether zeros are stored or are holes.
    pub fn digest(&self, advance: Advance<'_>) -> Result<Digest> {
        let mut hash = BlockHash::new(self.size);
        self.for_each_block(advance, |offset, block| {
            hash.add(offset, block);
            Ok(())
        })?;
        Ok(hash.finish())
    }

    /// The digest that `sha256sum` gives, for which holes are read too.
    pub fn sha256(&self, advance: Advance<'_>) -> Result<Digest> {
        let mut hash = Sha256::new();
        let mut buffer = vec![0; BLOCK_BYTES];
        let mut offset = 0;
        loop {
            let count = self
                .file
                .read_at(&mut buffer, offset)
                .cannot_at("read", &self.path)?;
            if count == 0 {
                return Ok(<[u8; 32]>::from(hash.finalize()).into());
            }
            hash.update(&buffer[..count]);
            offset += count as u64;
            advance(count as u64)?;
        }
    }

    /// Fills the empty file `copy`, which is at `path`, and does not sync it. Returns whether the two
    /// share their blocks, as a reflink does.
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

    /// Writes out what the host has cached of it.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().cannot_at("sync", &self.path)
    }

    /// Has the next read come from the storage, and not from what the host has cached of a write.
    pub fn sync_and_forget(&self) -> Result<()> {
        self.sync()?;
        let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        Ok(())
    }

    /// Whether a VMM or another program has a lock on it.
    pub fn is_in_use(&self) -> bool {
        crate::sys::is_locked(&self.file).unwrap_or(false)
    }
}

/// Builds the digest of [`Image::digest`] from an image's blocks.
pub struct BlockHash(Sha256);

impl BlockHash {
    /// For an image of this size.
    pub fn new(size: u64) -> Self {
        Self(Sha256::new_with_prefix(size.to_be_bytes()))
    }

    /// Takes in the next block that is not all zeros.
    pub fn add(&mut self, offset: u64, block: &[u8]) {
        self.0.update(offset.to_be_bytes());
        self.0.update(block);
    }

    /// The digest.
    pub fn finish(self) -> Digest {
        <[u8; 32]>::from(self.0.finalize()).into()
    }
}

/// Whether a copy of `file` that is made in `folder` would be a reflink, and so take neither time nor
/// room.
pub fn can_reflink(file: &Path, folder: &Path) -> bool {
    let try_it = || -> io::Result<()> {
        let unnamed_in = |folder: &Path| {
            let flags = rustix::fs::OFlags::TMPFILE
                | rustix::fs::OFlags::RDWR
                | rustix::fs::OFlags::CLOEXEC;
            rustix::fs::open(folder, flags, rustix::fs::Mode::RUSR)
        };
        let existing = folder
            .ancestors()
            .find(|folder| folder.exists())
            .unwrap_or(folder);
        let beside_file = unnamed_in(&file.canonicalize()?.with_file_name("."))?;
        Ok(rustix::fs::ioctl_ficlone(
            unnamed_in(existing)?,
            beside_file,
        )?)
    };
    try_it().is_ok()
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

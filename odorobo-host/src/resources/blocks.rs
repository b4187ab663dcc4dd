//! Reads an image block by block, to copy it or to hash it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::Digest;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use sha2::{Digest as _, Sha256};

/// A callback for progress. It is given the number of bytes that were read since its last call, and
/// can end the work by returning an error.
pub type Advance<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// Reads the aligned blocks of a file, and skips those that lie wholly within a hole.
pub(crate) struct BlockReader<'a> {
    file: &'a File,
    file_size: u64,
    offset: u64,
    buffer: Vec<u8>,
    zeros: Vec<u8>,
}

/// One block of a file. Only the file's last block may be shorter than the others.
pub(crate) struct Block<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
    pub is_all_zeros: bool,
}

impl<'a> BlockReader<'a> {
    pub fn new(file: &'a File, file_size: u64, block_size: usize) -> Self {
        Self {
            file,
            file_size,
            offset: 0,
            buffer: vec![0; block_size],
            zeros: vec![0; block_size],
        }
    }

    /// Returns `None` when the rest of the file has no data.
    pub fn next_block(&mut self) -> io::Result<Option<Block<'_>>> {
        if self.offset >= self.file_size {
            return Ok(None);
        }
        let block_size = self.buffer.len() as u64;
        let offset = match rustix::fs::seek(self.file, SeekFrom::Data(self.offset)) {
            Ok(data) => data - data % block_size,
            Err(Errno::NXIO) => return Ok(None),
            // A block device cannot report holes, so all of it is read.
            Err(_) => self.offset,
        };
        self.offset = offset + block_size;

        let left = usize::try_from(self.file_size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let length = left.min(self.buffer.len());
        let bytes = &mut self.buffer[..length];
        self.file.read_exact_at(bytes, offset)?;
        Ok(Some(Block {
            offset,
            is_all_zeros: *bytes == self.zeros[..length],
            bytes,
        }))
    }
}

/// The digest that `sha256sum` prints for `file`, which is at `path`. This reads the holes too.
pub(crate) fn sha256(file: &File, path: &Path, advance: Advance<'_>) -> Result<Digest> {
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    loop {
        let count = file.read_at(&mut buffer, offset).cannot_at("read", path)?;
        if count == 0 {
            return Ok(<[u8; 32]>::from(hash.finalize()).into());
        }
        hash.update(&buffer[..count]);
        offset += count as u64;
        advance(count as u64)?;
    }
}

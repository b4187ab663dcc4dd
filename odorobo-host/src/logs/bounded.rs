//! A log that cannot outgrow its limit.
//!
//! A log consists of two files. When the newer is full, it replaces the older, whose name ends in
//! `.1`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::files;

/// Where a log is, and how large it may be.
#[derive(Clone, Debug)]
pub struct Log {
    /// The newer file.
    pub path: PathBuf,
    /// The most bytes in either file.
    pub(super) file_limit: usize,
}

impl Log {
    /// A log that another program writes. It is a single file without a limit.
    pub fn plain(path: PathBuf) -> Self {
        Self {
            path,
            file_limit: usize::MAX,
        }
    }

    /// Whether either of the log's files exists.
    pub fn exists(&self) -> bool {
        self.path.exists() || self.older().exists()
    }

    /// How many bytes the log has now, in both files together.
    pub fn size(&self) -> u64 {
        let size_of = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
        size_of(&self.older()) + size_of(&self.path)
    }

    /// The last `count` bytes, or all if there are fewer.
    pub fn tail(&self, count: usize) -> io::Result<Vec<u8>> {
        let newer = tail_of(&self.path, count)?;
        let mut bytes = tail_of(&self.older(), count - newer.len())?;
        bytes.extend(newer);
        Ok(bytes)
    }

    /// Opens the log for appending, and creates it if it is absent.
    pub fn writer(&self) -> io::Result<LogWriter> {
        Ok(LogWriter {
            file: self.open()?,
            log: self.clone(),
        })
    }

    /// Cuts the newer file to its limit, if it was written without one.
    pub(super) fn shorten(&self) -> io::Result<()> {
        let size = self.path.metadata().map_or(0, |file| file.len());
        if size > self.file_limit as u64 {
            fs::write(&self.path, self.tail(self.file_limit)?)?;
        }
        Ok(())
    }

    /// The path of the older file.
    pub(super) fn older(&self) -> PathBuf {
        let mut name = self.path.as_os_str().to_owned();
        name.push(".1");
        name.into()
    }

    fn open(&self) -> io::Result<File> {
        let file = files::open_for_folders_owner(&self.path)?;
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(file)
    }
}

fn tail_of(path: &Path, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut file) = files::if_present(File::open(path))? {
        let start = file.metadata()?.len().saturating_sub(count as u64);
        file.seek(SeekFrom::Start(start))?;
        file.take(count as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Appends to a log. Several processes may each have a writer for the same log.
pub struct LogWriter {
    log: Log,
    file: File,
}

impl LogWriter {
    /// Appends all the bytes to the same file, so a line is never split between the two. If there
    /// are more bytes than a file holds, only the last are kept.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let limit = self.log.file_limit;
        let bytes = &bytes[bytes.len().saturating_sub(limit)..];
        let size = usize::try_from(self.file.metadata()?.len()).unwrap_or(limit);
        if size > limit - bytes.len() {
            self.begin_new_file()?;
        }
        self.file.write_all(bytes)
    }

    fn begin_new_file(&mut self) -> io::Result<()> {
        // Another writer may have done this already.
        if files::is_still_at(&self.file, &self.log.path).map_err(io::Error::other)? {
            fs::rename(&self.log.path, self.log.older())?;
        }
        self.file = self.log.open()?;
        Ok(())
    }
}

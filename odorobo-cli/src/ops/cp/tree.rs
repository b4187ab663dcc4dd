//! What a copy needs of the files on either side.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Error, Result};
use rustix::fs::FileType;

/// The prefix of the names of unfinished files.
pub const DRAFT_PREFIX: &str = ".odorobo-";

/// The most bytes of memory that the listings of a folder and of those above it may take.
pub const MAX_NAMES: usize = 128 << 20;

/// A file, a folder or a link.
pub struct Entry {
    pub name: PathBuf,
    /// Its type and permissions, as `stat` gives them.
    pub mode: u32,
    pub size: u64,
}

impl Entry {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// The permissions for a copy. It has another owner, so the set-user-id and set-group-id bits
    /// are dropped.
    pub fn permissions(&self) -> u32 {
        self.mode & 0o1777
    }

    /// How many bytes this entry counts towards [`MAX_NAMES`].
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.name.as_os_str().len()
    }
}

pub fn too_many_names() -> Error {
    Error::invalid(format!("its names take more than {} MiB", MAX_NAMES >> 20))
        .fix("copy it as an archive")
}

/// A part of a file.
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

/// Gives the next part of a file at each call.
pub type Chunks<'a> = Box<dyn FnMut() -> Result<Chunk> + 'a>;

/// The files of the host or of a guest. An error names only its cause, and the walk adds the path.
///
/// No method that writes follows a link at the end of its path.
pub trait Tree {
    /// The path as a message gives it.
    fn describe(&self, path: &Path) -> String;

    /// Follows all links in the path. The entry's name is the resolved path.
    fn resolve(&mut self, path: &Path) -> Result<Option<Entry>>;

    fn list(&mut self, folder: &Path) -> Result<Vec<Entry>>;

    fn read<'a>(&'a mut self, file: &'a Path) -> Result<Chunks<'a>>;

    fn read_link(&mut self, link: &Path) -> Result<PathBuf>;

    /// Writes a file, which gets its name only once it is complete. It may replace a link or a
    /// regular file, and nothing else. It takes the owner of a file that it replaces.
    fn write(&mut self, file: &Path, mode: u32, chunks: Chunks<'_>) -> Result<()>;

    /// Makes a link, which may replace the same things as a file from `write`.
    fn make_link(&mut self, link: &Path, target: &Path) -> Result<()>;

    /// Makes a private folder, and returns whether it is new. A link to a folder is refused.
    fn make_folder(&mut self, folder: &Path) -> Result<bool>;

    fn set_mode(&mut self, folder: &Path, mode: u32) -> Result<()>;
}

//! What the registry remembers of a VM's disks, so that the next start can tell what has become of
//! them. These types are stored as they are, so the names of their fields must not change.

use std::path::{Path, PathBuf};

use odorobo_model::manifest::{DiskFormat, Storage};
use odorobo_model::values::Digest;
use serde::{Deserialize, Serialize};

use crate::filesystem::Filesystem;

/// A disk that a VM was started with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownDisk {
    /// Its id in `storage`. A stock flag's disk has none.
    pub id: Option<String>,
    /// The path that the VMM was given.
    pub path: PathBuf,
    /// Whether the guest was kept from writing it.
    pub read_only: bool,
    /// Its format, unless it is a stock flag's.
    pub format: Option<DiskFormat>,
    /// Where it was, if it is a regular file.
    pub location: Option<Location>,
    /// Its base image, if it is an overlay.
    pub base: Option<KnownBase>,
    /// How many bytes the guest was told that it has, if it is a raw disk of `storage`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<u64>,
}

/// An inode number that no file has. It marks a disk that a restore or a migration has replaced, so
/// that the next start does not warn about the new file.
pub(crate) const REPLACED_INODE: u64 = 0;

/// Which file a disk was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The filesystem that it was on.
    pub filesystem: Filesystem,
    /// Its inode there.
    pub inode: u64,
}

/// The base image of an overlay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownBase {
    /// Its path in the manifest.
    pub path: PathBuf,
    /// What it held, if that is known.
    pub content: Option<BaseContent>,
}

/// What a base image held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseContent {
    /// The digest of its bytes.
    pub digest: Digest,
    /// The file's stamp when the digest was computed. While the stamp is unchanged, the file need
    /// not be read again.
    pub stamp: Digest,
}

/// How a VM uses a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskUse {
    /// It is a disk that the guest can write.
    Writable,
    /// It is a disk that the guest can only read.
    ReadOnly,
    /// It is the base of an overlay.
    Base,
}

impl KnownDisk {
    /// A disk of `storage`, with only what the manifest says of it.
    pub fn of_storage(storage: &Storage, path: PathBuf) -> Self {
        let base = storage.base.clone();
        Self {
            id: Some(storage.id.to_string()),
            format: Some(storage.format()),
            base: base.map(|path| KnownBase {
                path,
                content: None,
            }),
            ..Self::of_stock_flag(path, storage.read_only)
        }
    }

    /// A disk of a stock flag.
    pub fn of_stock_flag(path: PathBuf, read_only: bool) -> Self {
        Self {
            id: None,
            path,
            read_only,
            format: None,
            location: None,
            base: None,
            capacity: None,
        }
    }

    /// The disk's own file and any base, each with how it is used.
    pub fn files(&self) -> Vec<(&Path, DiskUse)> {
        let own_use = if self.read_only {
            DiskUse::ReadOnly
        } else {
            DiskUse::Writable
        };
        let mut files = vec![(self.path.as_path(), own_use)];
        if let Some(base) = &self.base {
            files.push((&base.path, DiskUse::Base));
        }
        files
    }
}

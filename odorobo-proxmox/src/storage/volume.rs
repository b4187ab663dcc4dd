//! The result of looking for a volume: where it is, or why it cannot be found or used.

use std::path::PathBuf;

use odorobo_model::manifest::DiskFormat;
use odorobo_model::values::StorageUri;

/// A disk's volume that has been found.
#[derive(Debug)]
pub struct Volume {
    /// Where it is.
    pub uri: StorageUri,
    /// The format of its contents.
    pub format: DiskFormat,
    /// The template's image, if the volume is a linked clone in a file.
    pub base: Option<PathBuf>,
    /// Whether its storage keeps snapshots as a chain of backing files.
    pub has_snapshot_chain: bool,
}

/// Why a volume cannot be found or used.
#[derive(Debug)]
pub struct VolumeError {
    /// What is wrong.
    pub cause: String,
    /// What the user can do about it.
    pub fix: &'static str,
}

impl VolumeError {
    /// The guest's config is at fault.
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: "correct it",
        }
    }

    /// The volume's name does not have the form that its storage uses.
    pub fn malformed_name() -> Self {
        Self::invalid("does not name a volume of its storage")
    }

    /// `storage.cfg` lacks something that the volume needs.
    pub fn not_in_storage_cfg(cause: String) -> Self {
        Self {
            cause,
            fix: "give the node's own storage.cfg to --storage-cfg",
        }
    }

    /// Only Proxmox can use the volume as it is.
    pub fn unsupported(cause: String) -> Self {
        Self {
            cause,
            fix: "move the disk in Proxmox to a raw or qcow2 volume on another storage",
        }
    }
}

//! A VM's disks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::values::{Name, Size, StorageUri};

/// A disk.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Storage {
    /// The disk's id in the VMM, and its serial number in the guest.
    pub id: Name,
    /// Where the disk is.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub uri: StorageUri,
    /// Whether the guest is kept from writing to it.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub read_only: bool,
    /// The default is raw, or qcow2 beside `base`.
    pub format: Option<DiskFormat>,
    /// If the disk does not exist, it is created as an overlay on this image.
    pub base: Option<PathBuf>,
    /// If the disk does not exist, it is created with this size. Raising it grows the disk.
    pub size: Option<Size>,
}

impl Storage {
    /// The disk's format: the one that is written, or else the default.
    pub fn format(&self) -> DiskFormat {
        if let Some(format) = self.format {
            return format;
        }
        if self.base.is_some() {
            DiskFormat::Qcow2
        } else {
            DiskFormat::Raw
        }
    }
}

/// The format of a disk image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum DiskFormat {
    /// The disk's bytes, as they are.
    Raw,
    /// QEMU's copy-on-write format.
    Qcow2,
}

impl DiskFormat {
    /// The format's name, as a manifest writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Qcow2 => "qcow2",
        }
    }
}

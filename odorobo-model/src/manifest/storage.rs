//! A VM's disks, as the manifest writes them and as they take effect.

use std::fmt;
use std::path::PathBuf;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::values::{Invalid, Name, Sha256Sum, Size, StorageUri, Url};

/// A disk.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Storage", description = ""))]
#[serde(deny_unknown_fields)]
pub struct WrittenStorage {
    /// The disk's id in the VMM, and its serial number in the guest.
    pub id: Name,
    /// With `base` or `size` it may be absent. The disk is then in the state folder.
    pub uri: Option<StorageUri>,
    /// Whether the guest is kept from writing to it.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub read_only: bool,
    /// The default is raw, or qcow2 beside `base`.
    pub format: Option<DiskFormat>,
    /// If the disk does not exist, it is created as an overlay on this image.
    pub base: Option<Base>,
    /// If the disk does not exist, it is created with this size. Raising it grows the disk.
    pub size: Option<Size>,
}

/// A base image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Base {
    /// A file of this host.
    File(PathBuf),
    /// An image that is fetched into the state folder.
    Download(Download),
}

/// An image that is fetched when a disk needs it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Download {
    /// Where to fetch it from.
    pub url: Url,
    /// The digest that it must have.
    pub sha256: Sha256Sum,
}

impl<'de> Deserialize<'de> for Base {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BaseVisitor)
    }
}

struct BaseVisitor;

impl<'de> Visitor<'de> for BaseVisitor {
    type Value = Base;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or {url: URL, sha256: DIGEST}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Base, E> {
        if text.starts_with("http://") || text.starts_with("https://") {
            return Err(E::custom(Invalid {
                cause: "an image by URL needs its digest",
                fix: "write {url: URL, sha256: DIGEST}; `ch-odorobo init --image URL` finds it",
            }));
        }
        if text.contains('\0') {
            return Err(E::custom(Invalid::HOLDS_NUL));
        }
        Ok(Base::File(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Base, A::Error> {
        Download::deserialize(MapAccessDeserializer::new(map)).map(Base::Download)
    }
}

/// A disk whose place on this host is settled. The registry stores it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Storage {
    /// The disk's id in the VMM, and its serial number in the guest.
    pub id: Name,
    /// Where the disk is.
    pub uri: StorageUri,
    /// Whether the guest is kept from writing to it.
    #[serde(default)]
    pub read_only: bool,
    /// Its format. Read it through [`format`](Self::format).
    pub format: Option<DiskFormat>,
    /// The image that it is created on. For one by URL, this is its path in the store.
    pub base: Option<PathBuf>,
    /// The size that it is created with, or grown to.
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

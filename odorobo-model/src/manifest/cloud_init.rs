//! The manifest's `cloud_init` section.

use serde::{Deserialize, Serialize};

use super::payload::Payload;
use crate::values::InstanceId;

/// The VMM's id for the seed disk.
pub const SEED_DISK_ID: &str = "cloud-init";

/// The path of the field that lists the SSH keys.
pub const KEYS_FIELD: &str = "desired.cloud_init.ssh_authorized_keys";

/// What goes into a VM's seed, the disk that cloud-init reads. `P` stands for a payload, and `K` for
/// an SSH key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(
    feature = "schema",
    schemars(
        description = "",
        bound = "P: schemars::JsonSchema, K: schemars::JsonSchema + Serialize"
    )
)]
#[serde(deny_unknown_fields)]
pub struct CloudInit<P = Payload, K = String> {
    /// The user's own configuration and scripts.
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub user_data: Option<P>,
    /// When absent it is generated, with an instance-id, a host name and public keys.
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub meta_data: Option<P>,
    /// Configuration and scripts that user-data may override.
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub vendor_data: Option<P>,
    /// The guest's network settings.
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub network_config: Option<P>,
    /// Public keys for the image's default user, in generated meta-data.
    #[serde(default = "Vec::<K>::new")]
    pub ssh_authorized_keys: Vec<K>,
    /// Whether the lists of a later cloud-config add to those of an earlier one.
    #[serde(default, skip_serializing_if = "Merge::is_replace")]
    pub merge: Merge,
    /// The instance-id in generated meta-data. The default is the VM's id.
    pub instance_id: Option<InstanceId>,
    /// Whether changed payloads make cloud-init repeat its first-boot work. The default is `keep`.
    pub on_change: Option<OnChange>,
    /// Whether `apply` reboots a running guest whose seed has changed.
    #[serde(default)]
    pub apply_mode: ApplyMode,
    /// The seed's filesystem.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub filesystem: Filesystem,
    /// Payloads that go into the seed without being checked.
    #[serde(default)]
    pub unchecked: Vec<SeedFile>,
}

impl<P, K> CloudInit<P, K> {
    /// What `cloud_init: {}` stands for.
    pub fn empty() -> Self {
        Self {
            user_data: None,
            meta_data: None,
            vendor_data: None,
            network_config: None,
            ssh_authorized_keys: Vec::new(),
            merge: Merge::default(),
            instance_id: None,
            on_change: None,
            apply_mode: ApplyMode::default(),
            filesystem: Filesystem::default(),
            unchecked: Vec::new(),
        }
    }

    /// The payload that is given for one of the seed's files.
    pub fn payload(&self, file: SeedFile) -> Option<&P> {
        match file {
            SeedFile::UserData => self.user_data.as_ref(),
            SeedFile::MetaData => self.meta_data.as_ref(),
            SeedFile::VendorData => self.vendor_data.as_ref(),
            SeedFile::NetworkConfig => self.network_config.as_ref(),
        }
    }

    /// The same section, with each of the seed's four files given by `payload_of`.
    pub fn with_payloads<Q>(self, payload_of: impl Fn(SeedFile) -> Option<Q>) -> CloudInit<Q, K> {
        CloudInit {
            user_data: payload_of(SeedFile::UserData),
            meta_data: payload_of(SeedFile::MetaData),
            vendor_data: payload_of(SeedFile::VendorData),
            network_config: payload_of(SeedFile::NetworkConfig),
            ssh_authorized_keys: self.ssh_authorized_keys,
            merge: self.merge,
            instance_id: self.instance_id,
            on_change: self.on_change,
            apply_mode: self.apply_mode,
            filesystem: self.filesystem,
            unchecked: self.unchecked,
        }
    }

    /// The same section, with these keys.
    pub fn with_keys<L>(self, keys: Vec<L>) -> CloudInit<P, L> {
        CloudInit {
            user_data: self.user_data,
            meta_data: self.meta_data,
            vendor_data: self.vendor_data,
            network_config: self.network_config,
            ssh_authorized_keys: keys,
            merge: self.merge,
            instance_id: self.instance_id,
            on_change: self.on_change,
            apply_mode: self.apply_mode,
            filesystem: self.filesystem,
            unchecked: self.unchecked,
        }
    }
}

/// What a later cloud-config of a list does to a key that an earlier one has too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum Merge {
    /// It replaces the key's whole value, which is cloud-init's default.
    #[default]
    Replace,
    /// Its lists add to the earlier ones, its mappings merge by key, and its other values win.
    Append,
}

impl Merge {
    /// Whether this is `Replace`.
    pub fn is_replace(&self) -> bool {
        *self == Self::Replace
    }
}

/// One of the four files that cloud-init reads from a seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum SeedFile {
    /// The file `user-data`.
    UserData,
    /// The file `meta-data`.
    MetaData,
    /// The file `vendor-data`.
    VendorData,
    /// The file `network-config`.
    NetworkConfig,
}

impl SeedFile {
    /// All four, in the order in which they are read and checked.
    pub const ALL: [Self; 4] = [
        Self::UserData,
        Self::MetaData,
        Self::VendorData,
        Self::NetworkConfig,
    ];

    /// The file's name in the seed.
    pub fn name(self) -> &'static str {
        match self {
            Self::UserData => "user-data",
            Self::MetaData => "meta-data",
            Self::VendorData => "vendor-data",
            Self::NetworkConfig => "network-config",
        }
    }

    /// Its field in `cloud_init`.
    pub fn field(self) -> String {
        self.name().replace('-', "_")
    }

    /// The path of that field from the manifest's root.
    pub fn field_path(self) -> String {
        format!("desired.cloud_init.{}", self.field())
    }

    /// Whether cloud-init reads it by the rules for user-data: headers, MIME and gzip.
    pub fn takes_parts(self) -> bool {
        matches!(self, Self::UserData | Self::VendorData)
    }
}

/// What a changed payload does to the instance-id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    /// It stays, so cloud-init repeats only what it does at every boot.
    Keep,
    /// It changes, so cloud-init repeats its first-boot work.
    Reprovision,
}

/// What `apply` does to a running guest whose seed has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum ApplyMode {
    /// Nothing: the guest reads the new seed when it next boots.
    #[default]
    Manual,
    /// It reboots the guest.
    Reboot,
}

/// The filesystem of a seed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum Filesystem {
    /// ISO 9660, which is the default.
    #[default]
    Iso9660,
    /// FAT, for guests whose kernel cannot read ISO 9660.
    Vfat,
}

impl Filesystem {
    /// The filesystem's name, as a manifest writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Iso9660 => "iso9660",
            Self::Vfat => "vfat",
        }
    }
}

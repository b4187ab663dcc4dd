//! The manifest's shape: Odorobo's `api_version: 1` and our additions.
//!
//! The doc comments here are the descriptions in the JSON Schema.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::payload::Payload;
use super::placement::{Observed, Placement};
use crate::values::{Cid, InstanceId, InterfaceName, Mac, Name, Size, StorageUri, VmId};

/// A virtual machine for Cloud Hypervisor. Relative paths start at the manifest's folder.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Always 1.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 1)))]
    pub api_version: u32,
    /// The VM's identity. When absent it is derived from the name, so a rename makes another VM.
    pub id: Option<VmId>,
    pub desired: Desired,
    /// Odorobo's report on the VM. It does not affect the launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub observed: Option<Observed>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Desired<P = Payload> {
    pub metadata: Metadata,
    pub compute: Compute,
    /// Disks, in boot order.
    #[serde(default)]
    pub storage: Vec<Storage>,
    #[serde(default)]
    pub networks: Vec<Network>,
    /// For Odorobo's scheduler. It does not affect the launch.
    pub placement: Option<Placement>,
    #[serde(default)]
    pub boot: Boot,
    /// The cloud-init seed, attached as the last disk.
    pub cloud_init: Option<CloudInit<P>>,
    /// A vsock device. `{}` is enough.
    pub vsock: Option<Vsock>,
    /// Stock Cloud Hypervisor flags, one word an item, for all that the manifest does not model.
    #[serde(default)]
    pub vmm_args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// What commands call the VM, and its host name in generated meta-data.
    pub name: Name,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Compute {
    pub vcpus: NonZeroU32,
    /// How many vCPUs hotplug may raise it to.
    pub max_vcpus: Option<NonZeroU32>,
    pub memory_bytes: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Storage {
    /// The disk's id in the VMM, and its serial number in the guest.
    pub id: Name,
    pub uri: StorageUri,
    #[serde(default)]
    pub read_only: bool,
    /// The default is raw, or qcow2 beside `base`.
    pub format: Option<DiskFormat>,
    /// If the disk does not exist, it is created as an overlay on this image.
    pub base: Option<PathBuf>,
    /// If the disk does not exist, it is created with this size.
    pub size: Option<Size>,
}

impl Storage {
    pub fn format(&self) -> DiskFormat {
        self.format.unwrap_or(if self.base.is_some() {
            DiskFormat::Qcow2
        } else {
            DiskFormat::Raw
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum DiskFormat {
    Raw,
    Qcow2,
}

impl DiskFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Qcow2 => "qcow2",
        }
    }
}

/// A NIC. With no `bridge`, `tap` or `user`, it gets a tap that joins nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub id: Name,
    /// When absent it is derived from the VM's and the network's ids.
    pub mac_address: Option<Mac>,
    /// The host's bridge to join.
    pub bridge: Option<InterfaceName>,
    /// The guest's untagged traffic belongs to this VLAN of the bridge.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 4094)))]
    pub vlan: Option<u16>,
    /// The default is the bridge's.
    #[cfg_attr(feature = "schema", schemars(range(min = 576, max = 65520)))]
    pub mtu: Option<u16>,
    /// The tap's name. One that exists is used and never removed; otherwise it is created.
    pub tap: Option<InterfaceName>,
    /// Networking through passt, which needs no privileges.
    #[serde(default)]
    pub user: bool,
    /// Host ports that reach the guest, with `user`.
    #[serde(default)]
    pub forward: Vec<Forward>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Forward {
    pub host: NonZeroU16,
    pub guest: NonZeroU16,
    #[serde(default)]
    pub protocol: Protocol,
    /// The host address to listen on.
    #[serde(default = "loopback")]
    pub address: IpAddr,
}

fn loopback() -> IpAddr {
    std::net::Ipv4Addr::LOCALHOST.into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

/// With neither `kernel` nor `firmware`, UEFI firmware is looked for on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Boot {
    /// `false` creates the VM without booting it. The default is `true`.
    pub start: Option<bool>,
    pub firmware: Option<PathBuf>,
    pub kernel: Option<PathBuf>,
    pub initramfs: Option<PathBuf>,
    pub cmdline: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CloudInit<P = Payload> {
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub user_data: Option<P>,
    /// When absent it is generated, with an instance-id, a host name and public keys.
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub meta_data: Option<P>,
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub vendor_data: Option<P>,
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub network_config: Option<P>,
    /// Public keys for the image's default user, in generated meta-data.
    #[serde(default)]
    pub ssh_authorized_keys: Vec<String>,
    /// The instance-id in generated meta-data. The default is the VM's id.
    pub instance_id: Option<InstanceId>,
    /// Whether changed payloads make cloud-init repeat its first-boot work. The default is `keep`.
    pub on_change: Option<OnChange>,
    /// Whether `apply` reboots a running guest whose seed has changed.
    #[serde(default)]
    pub apply_mode: ApplyMode,
    #[serde(default)]
    pub filesystem: Filesystem,
    /// Payloads that go into the seed without being checked.
    #[serde(default)]
    pub unchecked: Vec<SeedFile>,
}

impl<P> CloudInit<P> {
    pub fn payload(&self, file: SeedFile) -> Option<&P> {
        match file {
            SeedFile::UserData => self.user_data.as_ref(),
            SeedFile::MetaData => self.meta_data.as_ref(),
            SeedFile::VendorData => self.vendor_data.as_ref(),
            SeedFile::NetworkConfig => self.network_config.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum SeedFile {
    UserData,
    MetaData,
    VendorData,
    NetworkConfig,
}

impl SeedFile {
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

    /// Whether cloud-init reads it by the rules for user-data: headers, MIME and gzip.
    pub fn takes_parts(self) -> bool {
        matches!(self, Self::UserData | Self::VendorData)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    Keep,
    Reprovision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ApplyMode {
    #[default]
    Manual,
    Reboot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Filesystem {
    #[default]
    Iso9660,
    Vfat,
}

impl Filesystem {
    pub fn name(self) -> &'static str {
        match self {
            Self::Iso9660 => "iso9660",
            Self::Vfat => "vfat",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Vsock {
    /// When absent it is allocated from the host's registry.
    pub guest_cid: Option<Cid>,
    /// The host's end. The default is `vsock.sock` in the VM's runtime folder.
    pub socket: Option<PathBuf>,
    /// Says that qemu-guest-agent listens on vsock in the guest.
    pub agent: Option<Agent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default = "agent_port")]
    pub port: u32,
    /// Adds a vendor-data part that starts the agent on that port at every boot.
    #[serde(default)]
    pub setup: bool,
}

fn agent_port() -> u32 {
    1024
}

impl<P> Desired<P> {
    /// The same VM, with each of the seed's four files given by `payload_of`.
    pub fn replace_payloads<Q>(self, payload_of: impl Fn(SeedFile) -> Option<Q>) -> Desired<Q> {
        let cloud_init = self.cloud_init.map(|old| CloudInit {
            user_data: payload_of(SeedFile::UserData),
            meta_data: payload_of(SeedFile::MetaData),
            vendor_data: payload_of(SeedFile::VendorData),
            network_config: payload_of(SeedFile::NetworkConfig),
            ssh_authorized_keys: old.ssh_authorized_keys,
            instance_id: old.instance_id,
            on_change: old.on_change,
            apply_mode: old.apply_mode,
            filesystem: old.filesystem,
            unchecked: old.unchecked,
        });
        Desired {
            metadata: self.metadata,
            compute: self.compute,
            storage: self.storage,
            networks: self.networks,
            placement: self.placement,
            boot: self.boot,
            cloud_init,
            vsock: self.vsock,
            vmm_args: self.vmm_args,
        }
    }
}

/// The annotation that names the user to log in as.
pub const USER_ANNOTATION: &str = "ssh-user";

/// What tells a VM's NICs apart: the network's id, and a number for further NICs on the same network.
pub fn nic_keys(networks: &[Network]) -> Vec<String> {
    let mut counts = HashMap::new();
    let key = |nic: &Network| {
        let id = nic.id.strip_prefix("net://").unwrap_or(&nic.id);
        let count = counts
            .entry(id.to_owned())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        if *count == 1 {
            id.to_owned()
        } else {
            format!("{id}#{count}")
        }
    };
    networks.iter().map(key).collect()
}

//! The top of a manifest, and its smaller sections.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use super::cloud_init::{CloudInit, SeedFile};
use super::ip::BridgedAddress;
use super::key_source::KeySource;
use super::network::{Network, nic_keys};
use super::observed::Observed;
use super::payload::Payload;
use super::placement::Placement;
use super::storage::{Storage, WrittenStorage};
use super::vsock::{Agent, Vsock};
use crate::values::{Name, Size, VmId, impl_json_schema};

/// The annotation that names the user to log in as.
pub const USER_ANNOTATION: &str = "ssh-user";

/// A virtual machine for Cloud Hypervisor. Relative paths start at the manifest's folder.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The version of the manifest's format, which is always 1.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 1)))]
    pub api_version: u32,
    /// Fragments to merge in, in order. This file's own values override theirs.
    #[serde(skip_serializing)]
    pub extends: Option<Extends>,
    /// The VM's identity. When absent it is derived from the name, so a rename makes another VM.
    pub id: Option<VmId>,
    /// The VM that the manifest asks for.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub desired: WrittenDesired,
    /// Odorobo's report on the VM. It does not affect the launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub observed: Option<Observed>,
}

/// Says that a manifest has `extends`. Its fragments are merged in before it is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extends;

impl<'de> Deserialize<'de> for Extends {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl_json_schema!(Extends, {"type": ["string", "array"], "items": {"type": "string"}});

/// A `desired` as it is written, before its disks have places and its key files are read.
pub type WrittenDesired = Desired<Payload, WrittenStorage, KeySource>;

/// What a VM is meant to be. `P` stands for a payload: its source, or a summary of its bytes. `D`
/// stands for a disk, and `K` for an SSH key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(
    feature = "schema",
    schemars(
        description = "",
        bound = "P: schemars::JsonSchema, D: schemars::JsonSchema + Serialize, K: schemars::JsonSchema + Serialize"
    )
)]
#[serde(deny_unknown_fields)]
pub struct Desired<P = Payload, D = Storage, K = String> {
    /// Its name and labels.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub metadata: Metadata,
    /// Its processors and memory.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub compute: Compute,
    /// Disks, in boot order.
    #[serde(default = "Vec::<D>::new")]
    pub storage: Vec<D>,
    /// Its NICs.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub networks: Vec<Network>,
    /// For Odorobo's scheduler. It does not affect the launch.
    pub placement: Option<Placement>,
    /// What it boots from.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub boot: Boot,
    /// The cloud-init seed, attached as the last disk.
    pub cloud_init: Option<CloudInit<P, K>>,
    /// A vsock device. `{}` is enough.
    pub vsock: Option<Vsock>,
    /// Cloud Hypervisor's own flags, for what the manifest has no field for. Each word is an item.
    #[serde(default)]
    pub vmm_args: Vec<String>,
    /// Whether `sync` starts the VM or stops it. Beside that, only `migrate --offline` reads this.
    #[serde(default, skip_serializing_if = "PowerState::is_running")]
    pub state: PowerState,
}

impl<P> Desired<P> {
    /// The guest agent that the manifest declares.
    pub fn agent(&self) -> Option<Agent> {
        self.vsock.as_ref()?.agent
    }

    /// The lines of `ssh_authorized_keys`.
    pub fn authorized_keys(&self) -> &[String] {
        match &self.cloud_init {
            Some(cloud_init) => &cloud_init.ssh_authorized_keys,
            None => &[],
        }
    }

    /// Each NIC, by its key among [`nic_keys`].
    pub fn nics_by_key(&self) -> BTreeMap<String, Network> {
        let keys = nic_keys(&self.networks).into_iter();
        keys.zip(self.networks.iter().cloned()).collect()
    }

    /// The addresses that the NICs have on bridges, each with the path of its field.
    pub fn bridged_addresses(&self) -> Vec<(BridgedAddress, String)> {
        let mut addresses = Vec::new();
        for (nic_index, nic) in self.networks.iter().enumerate() {
            let (Some(bridge), Some(ip)) = (&nic.bridge, &nic.ip) else {
                continue;
            };
            for (index, address) in ip.addresses.iter().enumerate() {
                let address = BridgedAddress {
                    bridge: bridge.to_string(),
                    // A port with no VLAN of its own is in the bridge's default one, which is 1.
                    vlan: nic.vlan.filter(|vlan| *vlan != 1),
                    ip: address.ip(),
                };
                let field = format!("desired.networks[{nic_index}].ip.addresses[{index}]");
                addresses.push((address, field));
            }
        }
        addresses
    }

    /// The same VM, with each of the seed's four files given by `payload_of`.
    pub fn replace_payloads<Q>(mut self, payload_of: impl Fn(SeedFile) -> Option<Q>) -> Desired<Q> {
        let storage = std::mem::take(&mut self.storage);
        let cloud_init = self
            .cloud_init
            .take()
            .map(|old| old.with_payloads(payload_of));
        self.with_sections(storage, cloud_init)
    }
}

impl<P, D, K> Desired<P, D, K> {
    /// The same VM, with these two sections in another of their forms.
    pub fn with_sections<NewP, NewD, NewK>(
        self,
        storage: Vec<NewD>,
        cloud_init: Option<CloudInit<NewP, NewK>>,
    ) -> Desired<NewP, NewD, NewK> {
        Desired {
            state: self.state,
            metadata: self.metadata,
            compute: self.compute,
            storage,
            networks: self.networks,
            placement: self.placement,
            boot: self.boot,
            cloud_init,
            vsock: self.vsock,
            vmm_args: self.vmm_args,
        }
    }
}

/// Whether a VM is meant to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum PowerState {
    /// It is, which is the default.
    #[default]
    Running,
    /// It is not.
    Stopped,
}

impl PowerState {
    /// Whether this is `Running`.
    pub fn is_running(&self) -> bool {
        *self == Self::Running
    }
}

/// What a VM is called, and notes about it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// What commands call the VM, and its host name in generated meta-data.
    pub name: Name,
    /// Keys and values by which VMs can be selected.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub labels: BTreeMap<String, String>,
    /// Keys and values for other tools, and [`USER_ANNOTATION`].
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub annotations: BTreeMap<String, String>,
}

/// A VM's processors and memory.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Compute {
    /// How many vCPUs it boots with.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub vcpus: NonZeroU32,
    /// The most vCPUs that hotplug can give the VM.
    pub max_vcpus: Option<NonZeroU32>,
    /// How much memory it boots with.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub memory_bytes: Size,
    /// The most memory that `apply --live` can give the VM.
    pub max_memory_bytes: Option<Size>,
}

/// With neither `kernel` nor `firmware`, UEFI firmware is looked for on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Boot {
    /// `false` creates the VM without booting it. The default is `true`.
    pub start: Option<bool>,
    /// The firmware to start, which then boots from a disk.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub firmware: Option<PathBuf>,
    /// A kernel to boot directly.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub kernel: Option<PathBuf>,
    /// The kernel's initial file system.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub initramfs: Option<PathBuf>,
    /// The kernel's command line.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub cmdline: Option<String>,
}

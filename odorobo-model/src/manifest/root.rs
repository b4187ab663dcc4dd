//! The top of a manifest, and its smaller sections.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::cloud_init::{CloudInit, SeedFile};
use super::network::{Network, nic_keys};
use super::observed::Observed;
use super::payload::Payload;
use super::placement::Placement;
use super::storage::Storage;
use super::vsock::{Agent, Vsock};
use crate::values::{Name, Size, VmId};

/// The annotation that names the user to log in as.
pub const USER_ANNOTATION: &str = "ssh-user";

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
    /// The VM that the manifest asks for.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub desired: Desired,
    /// Odorobo's report on the VM. It does not affect the launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("writeOnly" = true)))]
    pub observed: Option<Observed>,
}

/// What a VM is meant to be. `P` stands for a payload: its source, or a summary of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Desired<P = Payload> {
    /// Its name and labels.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub metadata: Metadata,
    /// Its processors and memory.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub compute: Compute,
    /// Disks, in boot order.
    #[serde(default)]
    pub storage: Vec<Storage>,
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
    pub cloud_init: Option<CloudInit<P>>,
    /// A vsock device. `{}` is enough.
    pub vsock: Option<Vsock>,
    /// Stock Cloud Hypervisor flags, one word an item, for all that the manifest does not model.
    #[serde(default)]
    pub vmm_args: Vec<String>,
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
    /// How many vCPUs hotplug may raise it to.
    pub max_vcpus: Option<NonZeroU32>,
    /// How much memory it boots with.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub memory_bytes: Size,
    /// How much memory `apply --live` may raise it to.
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

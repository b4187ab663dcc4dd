//! What the registry knows about one VM.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use odorobo_model::config::{VmConfig, VmInfo};
use odorobo_model::diagnostic::Result;
use odorobo_model::diff::LiveChanges;
use odorobo_model::manifest::{Network, Origin};
use odorobo_model::plan::{NicSlots, Sockets, VmFolder};
use odorobo_model::seed::{GuestKeys, PublicKeys, Summary};
use odorobo_model::spec::{EffectiveDesired, EffectiveManifest, SeedHistory, Spec, change_paths};
use odorobo_model::values::{Cid, Size, VmId};
use serde::{Deserialize, Serialize};

use super::hazard::{Hazard, Leniency};
use super::known_disk::KnownDisk;
use super::sources::Sources;
use crate::{files, volume};

/// What the registry knows about one VM. It holds no payload, only digests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The VM's id.
    pub id: VmId,
    /// The name that commands know it by: that of the manifest last started or applied.
    pub name: String,
    /// The CID that is assigned to it.
    pub cid: Option<Cid>,
    /// Its last start. Only a start changes this.
    pub launched: Launched,
    /// The manifest that was last started or applied.
    pub applied: Applied,
    /// What starts and `apply` have learnt beyond the manifest.
    pub findings: Findings,
}

impl Record {
    /// A substitute for a missing record. It has what a plain start of `spec` would have recorded,
    /// as far as `stop` needs it.
    pub fn assumed(spec: &Spec, folder: VmFolder) -> Self {
        let vsock = spec.desired.vsock.as_ref();
        let sockets = Sockets {
            api: Some(folder.api_socket()),
            vsock: vsock.map(|vsock| {
                vsock
                    .socket
                    .clone()
                    .unwrap_or_else(|| folder.vsock_socket())
            }),
            ..Sockets::default()
        };
        Self {
            id: spec.id,
            name: spec.desired.metadata.name.to_string(),
            cid: None,
            launched: Launched {
                manifest: spec.effective(),
                flags: Vec::new(),
                folder,
                sockets,
                seed: None,
                resumed: false,
            },
            applied: Applied::of(spec),
            findings: Findings::default(),
        }
    }

    /// The `desired` that was last started or applied.
    pub fn desired(&self) -> &EffectiveDesired {
        let launched = &self.launched.manifest.desired;
        self.applied.desired.as_ref().unwrap_or(launched)
    }

    /// The disks that the VM has: those of its last start, with any that were plugged in or out
    /// since. A record of the first release has no such list, so there they come from its manifest.
    pub fn disks(&self) -> Vec<KnownDisk> {
        if let Some(disks) = &self.findings.disks {
            return disks.clone();
        }
        let mut disks = disks_of(&self.launched.manifest.desired);
        for disk in self.stock_flags().unwrap_or_default().disks {
            if let Some(path) = disk.path {
                disks.push(KnownDisk::of_stock_flag(path, disk.readonly == Some(true)));
            }
        }
        disks.retain(|disk| !files::names_descriptor(&disk.path));
        disks
    }

    /// The disks of the manifest that was last started or applied, which the next start is to have.
    pub fn applied_disks(&self) -> Vec<KnownDisk> {
        disks_of(self.desired())
    }

    /// All stock flags of the last start: the manifest's `vmm_args`, with the command line over
    /// them. The relative paths of `vmm_args` start where the manifest was last seen.
    pub fn stock_flags(&self) -> Result<VmConfig> {
        let vmm_args = &self.launched.manifest.desired.vmm_args;
        let mut flags = VmConfig::from_arguments(vmm_args, self.manifest_folder())?;
        flags.add_stock_flags(&self.launched.command_line()?);
        Ok(flags)
    }

    /// The SSH keys that the guest may have been given.
    pub fn public_keys(&self) -> PublicKeys {
        if let Some(keys) = &self.findings.public_keys {
            return keys.clone();
        }
        PublicKeys::of_lines(self.launched.manifest.desired.authorized_keys())
    }

    /// What is known of the `ssh_authorized_keys` in the guest. Earlier releases stored only one
    /// set with the keys of all seeds, so their guests are assumed to have the keys of the last
    /// start.
    pub fn guest_keys(&self) -> GuestKeys {
        if let Some(keys) = &self.findings.guest_keys {
            return keys.clone();
        }
        let seed = self.launched.seed.as_ref();
        let instance_id = seed.and_then(|seed| seed.instance_id.as_deref());
        let mut keys = GuestKeys::new(
            instance_id,
            self.launched.manifest.desired.authorized_keys(),
        );
        let mut applied = PublicKeys::of_lines(self.desired().authorized_keys());
        applied.keep_only(&self.public_keys());
        keys.note_offer(&applied);
        keys.note_offer(&self.public_keys().with_comments());
        keys
    }

    /// How each NIC is set up on the host, by its key.
    pub fn nics(&self) -> BTreeMap<String, Network> {
        match &self.findings.live.nics {
            Some(nics) => nics.clone(),
            None => self.launched.manifest.desired.nics_by_key(),
        }
    }

    /// Notes how the NIC with this key is set up, or that it is gone.
    pub fn set_nic(&mut self, key: &str, network: Option<Network>) {
        let mut nics = self.nics();
        match network {
            Some(network) => nics.insert(key.to_owned(), network),
            None => nics.remove(key),
        };
        self.findings.live.nics = Some(nics);
    }

    /// Notes the PCI slot of the NIC with this key. A NIC that had it earlier loses its claim.
    pub fn set_nic_slot(&mut self, key: &str, slot: u8) {
        let slots = self.findings.nic_slots.get_or_insert_default();
        slots.retain(|_, other| *other != slot);
        slots.insert(key.to_owned(), slot);
    }

    /// Notes the slots that the NICs are really in. A guest that has migrated here brings its own.
    pub fn learn_nic_slots(&mut self, info: &VmInfo) {
        for (key, network) in self.nics() {
            if let Some(nic) = info.nic_with(network.mac_address)
                && let Some(slot) = info.slot_of(nic.id.as_deref()).or(nic.slot)
            {
                self.set_nic_slot(&key, slot);
            }
        }
    }

    /// The value that `size` had when it was last applied to this disk. A different value in the
    /// manifest is a pending edit. Returns `None` for a disk that is new to the VM.
    pub fn settled_size(&self, id: &str) -> Option<SettledSize> {
        if let Some(size) = self.findings.disk_sizes.get(id) {
            return Some(*size);
        }
        let mut launched = self.launched.manifest.desired.storage.iter();
        Some(SettledSize(launched.find(|disk| *disk.id == *id)?.size))
    }

    /// The disk that has this id in `storage`.
    pub fn disk(&self, id: &str) -> Option<KnownDisk> {
        self.disks()
            .into_iter()
            .find(|disk| disk.id.as_deref() == Some(id))
    }

    /// Notes that the guest has been given a disk at its new `size`.
    pub fn note_growth(&mut self, id: &str, size: Option<Size>) {
        self.findings
            .disk_sizes
            .insert(id.to_owned(), SettledSize(size));
        for disk in self.findings.disks.iter_mut().flatten() {
            if disk.id.as_deref() == Some(id) && disk.capacity.is_some() {
                disk.capacity = size.map(|size| size.bytes());
            }
        }
    }

    /// A spec of one of the record's manifests. Its relative paths start where the manifest was last
    /// seen.
    pub fn spec_of(&self, desired: &EffectiveDesired) -> Spec {
        let path = self.applied.manifest_path.clone();
        let folder = self.manifest_folder().to_owned();
        let origin = Origin::new(self.name.clone(), path, folder);
        Spec::of_stored(self.id, desired.clone(), origin)
    }

    fn manifest_folder(&self) -> &Path {
        let folder = self.applied.manifest_path.as_deref().and_then(Path::parent);
        folder.unwrap_or(Path::new("/"))
    }

    /// The seed of the last start, and any that has been applied since.
    pub fn seed_history(&self) -> SeedHistory {
        let seeds = [&self.launched.seed, &self.applied.seed];
        SeedHistory {
            seeds: seeds.into_iter().flatten().cloned().collect(),
            is_resumed: false,
        }
    }

    /// Whether the first release made the VM's last start.
    pub fn is_from_first_release(&self) -> bool {
        self.findings.disks.is_none()
    }

    /// Which hazards a start of this VM from `spec` accepts.
    pub fn leniency(&self, spec: &Spec) -> Leniency {
        Leniency {
            accepts_all: self.is_from_first_release() && self.was_launched_from(spec),
            accepted_before: self.findings.accepted.clone(),
            ..Leniency::default()
        }
    }

    /// Whether `spec` is the manifest of the last start, with its seed or one applied since.
    fn was_launched_from(&self, spec: &Spec) -> bool {
        let launched = &self.launched.manifest.desired;
        let seeds = [&self.launched.seed, &self.applied.seed];
        seeds
            .into_iter()
            .any(|seed| asks_for(spec, launched, seed.as_ref()))
    }

    /// Whether `spec` asks for just what was last started or applied.
    pub fn has_applied(&self, spec: &Spec) -> bool {
        asks_for(spec, self.desired(), self.applied.seed.as_ref())
    }

    /// The record without the parts that a VM can start without: its findings, and the details that
    /// were derived from its seeds.
    pub(super) fn essentials(&self) -> Self {
        let mut record = self.clone();
        record.findings = Findings::default();
        for seed in [&mut record.launched.seed, &mut record.applied.seed]
            .into_iter()
            .flatten()
        {
            seed.first_boot = None;
            seed.host_name = None;
        }
        record
    }
}

fn disks_of(desired: &EffectiveDesired) -> Vec<KnownDisk> {
    let mut disks = Vec::new();
    for storage in &desired.storage {
        let path = volume::path(&storage.uri, Path::new("/"));
        disks.push(KnownDisk::of_storage(storage, path));
    }
    disks
}

/// Whether `spec` matches `desired` and `seed`. The seed is compared only if the spec's payloads
/// were read.
fn asks_for(spec: &Spec, desired: &EffectiveDesired, seed: Option<&Summary>) -> bool {
    let comparable = |desired: &EffectiveDesired| {
        let mut desired = desired.clone();
        desired.cloud_init = None;
        change_paths(&mut desired, |path| *path = files::real_path(path));
        desired
    };
    let digest = seed.map(|seed| seed.digest);
    let has_same_seed = spec
        .seed
        .as_ref()
        .is_none_or(|own| Some(own.summary.digest) == digest);
    has_same_seed && comparable(desired) == comparable(&spec.desired)
}

/// What starts and `apply` have found out about a VM. The first release stored none of it.
///
/// It is stored as it is, so the names of its fields must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// The VM's disks. Read them through [`Record::disks`].
    pub disks: Option<Vec<KnownDisk>>,
    /// What the last start found, and let pass.
    pub accepted: BTreeSet<Hazard>,
    /// Every SSH key of any seed that the guest could read. Read them through
    /// [`Record::public_keys`].
    pub public_keys: Option<PublicKeys>,
    /// The files that were last started or applied.
    pub sources: Option<Sources>,
    /// The inode of the network namespace that has the VM's taps.
    pub network_namespace: Option<u64>,
    /// The PCI slots of its NICs. Read them through [`nic_slots`](crate::launch::nic_slots).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nic_slots: Option<NicSlots>,
    /// The last applied `size` of each disk, where the launched manifest does not give that size.
    /// Read these through [`Record::settled_size`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disk_sizes: BTreeMap<String, SettledSize>,
    /// Read these through [`Record::guest_keys`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest_keys: Option<GuestKeys>,
    /// What has been changed live since the last start.
    #[serde(skip_serializing_if = "LiveChanges::is_empty")]
    pub live: LiveChanges,
    /// The folder of the VM's logs, if the user has chosen one. Reach them through
    /// [`Logs`](crate::logs::Logs).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_folder: Option<PathBuf>,
}

/// The value of a disk's optional `size` when it was last applied to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettledSize(pub Option<Size>);

/// What a VM was last started with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launched {
    /// The manifest as it took effect.
    pub manifest: EffectiveManifest,
    /// The stock flags on the command line, as words. They stay unparsed, so that no later rule
    /// about flags can make a record unreadable.
    pub flags: Vec<String>,
    /// The VM's runtime folder.
    pub folder: VmFolder,
    /// Where its VMM listens.
    pub sockets: Sockets,
    /// The seed that it was given.
    pub seed: Option<Summary>,
    /// Whether the start was a restore or an incoming migration, whose guest booted elsewhere.
    pub resumed: bool,
}

impl Launched {
    /// The stock flags on the command line.
    pub fn command_line(&self) -> Result<VmConfig> {
        // Their paths were made absolute before they were stored.
        VmConfig::from_arguments(&self.flags, Path::new("/"))
    }
}

/// What a start or an `apply` last took from the VM's manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// Where the manifest is, unless it came on a pipe.
    pub manifest_path: Option<PathBuf>,
    /// Its seed at the time.
    pub seed: Option<Summary>,
    /// The vsock port of the guest's agent.
    pub agent_port: Option<u32>,
    /// The agent's previous port, if the port has changed. The agent stays on that port until the
    /// guest boots with `seed`.
    pub agent_port_until_reboot: Option<u32>,
    /// Its `desired`, unless that is the one of the launch. Read it through [`Record::desired`].
    pub desired: Option<EffectiveDesired>,
}

impl Applied {
    /// The instance-id of its seed.
    pub fn instance_id(&self) -> Option<&str> {
        self.seed.as_ref()?.instance_id.as_deref()
    }

    /// What starting this spec records.
    pub fn of(spec: &Spec) -> Self {
        Self {
            manifest_path: spec.origin.path.clone(),
            seed: spec.seed.as_ref().map(|seed| seed.summary.clone()),
            agent_port: spec.agent().map(|agent| agent.port),
            agent_port_until_reboot: None,
            desired: None,
        }
    }
}

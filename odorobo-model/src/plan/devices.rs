//! Turns each part of a manifest into the VMM's configuration, and into the resource behind it.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::path::Path;

use super::folder::VmFolder;
use super::resources::{DiskImage, Passt, Resources, Tap};
use crate::config::{
    BootPayload, Cpus, Disk, HotplugMethod, IdentityKey, ImageType, Memory, Nic, Platform, VmConfig,
};
use crate::diagnostic::Place;
use crate::manifest::{Network, SEED_DISK_ID, Storage, VSOCK_ID, nic_keys};
use crate::spec::Spec;
use crate::values::{Digest, VmId};

/// The most bytes that virtio-blk has for a serial number.
const MAX_DISK_SERIAL: usize = 20;

/// The manifest's CPUs, memory, boot payload and disks.
pub(super) fn machine(spec: &Spec, disks: &[DiskImage]) -> VmConfig {
    let compute = &spec.desired.compute;
    let boot = &spec.desired.boot;
    // A `|` or `>` block ends in a line break, which is no part of a command line.
    let cmdline = boot
        .cmdline
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty());
    VmConfig {
        cpus: Cpus {
            boot: Some(compute.vcpus.get()),
            max: compute.max_vcpus.map(NonZeroU32::get),
            ..Cpus::default()
        },
        memory: Memory {
            size: Some(compute.memory_bytes.bytes()),
            ..Memory::default()
        },
        payload: BootPayload {
            firmware: boot.firmware.clone(),
            kernel: boot.kernel.clone(),
            initramfs: boot.initramfs.clone(),
            cmdline: cmdline.map(str::to_owned),
            igvm: None,
        },
        disks: disks
            .iter()
            .map(|image| disk(&image.storage, &image.path))
            .collect(),
        ..VmConfig::default()
    }
}

/// Adds a virtio-mem device for `max_memory_bytes`, unless stock flags configure memory hotplug
/// themselves. A size of 0 means that the VM uses memory zones, which have their own settings.
pub(super) fn make_room_for_memory(spec: &Spec, memory: &mut Memory) {
    if let Some(most) = spec.desired.compute.max_memory_bytes
        && let Some(size) = memory.size
        && size != 0
        && size < most.bytes()
        && memory.hotplug_method.is_none()
        && memory.hotplug_size.is_none()
    {
        let room = most.bytes() - size;
        memory.hotplug_method = Some(HotplugMethod::VirtioMem);
        memory.hotplug_size = Some(room.next_multiple_of(Memory::HOTPLUG_ALIGNMENT));
    }
}

fn disk(storage: &Storage, path: &Path) -> Disk {
    let mut disk = Disk {
        id: Some(storage.id.to_string()),
        path: Some(path.to_owned()),
        image_type: Some(storage.format().into()),
        ..Disk::default()
    };
    if storage.read_only {
        disk.readonly = Some(true);
    }
    if storage.base.is_some() {
        disk.backing_files = Some(true);
    }
    if storage.id.len() <= MAX_DISK_SERIAL && storage.id.is_ascii() {
        disk.serial = Some(storage.id.to_string());
    }
    disk
}

/// The disk through which the guest reads its seed.
pub fn seed_disk(folder: &VmFolder) -> Disk {
    Disk {
        id: Some(SEED_DISK_ID.into()),
        path: Some(folder.seed_link()),
        image_type: Some(ImageType::Raw),
        readonly: Some(true),
        sparse: Some(false),
        serial: Some(SEED_DISK_ID.into()),
        ..Disk::default()
    }
}

/// The OEM strings that say which VM this is, and which seed it is launched with.
pub(super) fn identity(spec: &Spec) -> Platform {
    let mut platform = Platform::default();
    platform.add_identity(IdentityKey::Id, &spec.id.to_string());
    platform.add_identity(IdentityKey::Name, &spec.desired.metadata.name);
    if let Some(seed) = &spec.seed {
        if let Some(instance_id) = &seed.summary.instance_id {
            platform.add_identity(IdentityKey::InstanceId, instance_id);
        }
        let files: Vec<_> = seed.summary.files.keys().map(|file| file.name()).collect();
        platform.add_identity(IdentityKey::SeedFiles, &files.join(":"));
        platform.add_identity(IdentityKey::SeedDigest, &seed.summary.digest.to_string());
    }
    platform
}

/// The manifest's NICs. The tap or the passt process behind each is added to `resources`.
pub(super) fn nics(
    spec: &Spec,
    stock_flags: [&VmConfig; 2],
    resources: &mut Resources,
) -> Vec<Nic> {
    let mut ids = DeviceIds::taken_by(spec, stock_flags);
    let keys = nic_keys(&spec.desired.networks);
    let mut nics = Vec::new();
    for (index, (network, key)) in spec.desired.networks.iter().zip(keys).enumerate() {
        let place = spec.origin.place_of_item(
            &format!("desired.networks[{index}]"),
            if network.user { "forward" } else { "bridge" },
        );
        let mut nic = Nic {
            id: Some(ids.take_for_nic(&key)),
            mac: network.mac_address,
            ..Nic::default()
        };
        if network.user {
            let socket = resources.folder.passt_socket(index);
            nic.vhost_user = Some(true);
            nic.vhost_socket = Some(socket.clone());
            resources.passts.push(Passt {
                socket,
                mtu: network.mtu,
                forward: network.forward.clone(),
                place,
            });
        } else {
            let tap = tap_for(spec.id, &key, network, place);
            nic.tap = Some(tap.name.clone());
            resources.taps.push(tap);
        }
        nics.push(nic);
    }
    nics
}

/// The tap behind a NIC that has no `user`. `nic_key` is the NIC's key among [`nic_keys`].
pub fn tap_for(vm: VmId, nic_key: &str, network: &Network, place: Place) -> Tap {
    Tap {
        name: match &network.tap {
            Some(name) => name.to_string(),
            None => derived_tap_name(vm, nic_key),
        },
        named_by_user: network.tap.is_some(),
        bridge: network.bridge.as_ref().map(ToString::to_string),
        vlan: network.vlan,
        mtu: network.mtu,
        place,
    }
}

/// How the name of every tap that we choose begins.
pub(super) const TAP_PREFIX: &str = "odo";

/// Derives a tap's name, which must be the same on every host for a migration to work. The name
/// holds only 48 bits of hash, so the host also checks which VM an existing tap belongs to.
fn derived_tap_name(vm: VmId, nic_key: &str) -> String {
    let hash = Digest::of_parts(["tap", &vm.to_string(), nic_key]);
    format!("{TAP_PREFIX}{}", hash.short())
}

/// The ids that devices have. In the VMM all devices share one set of ids, while in a manifest a
/// NIC may have the id of a disk.
struct DeviceIds(HashSet<String>);

impl DeviceIds {
    fn taken_by(spec: &Spec, stock_flags: [&VmConfig; 2]) -> Self {
        let mut ids = HashSet::from([SEED_DISK_ID.to_owned(), VSOCK_ID.to_owned()]);
        ids.extend(spec.desired.storage.iter().map(|disk| disk.id.to_string()));
        for config in stock_flags {
            ids.extend(config.device_ids().into_iter().map(|device| device.id));
        }
        Self(ids)
    }

    /// Puts `net-` before the key until it is an id that is free, and that the VMM does not
    /// reserve.
    fn take_for_nic(&mut self, key: &str) -> String {
        let mut id = key.to_owned();
        while id.is_empty() || id.starts_with("__") || self.0.contains(&id) {
            id.insert_str(0, "net-");
        }
        self.0.insert(id.clone());
        id
    }
}

//! Compares the VM that a VMM has with the one that a start would give it.
//!
//! The VMM fills in what its flags leave out, so a device is compared only in what is asked for.

use std::path::{Path, PathBuf};

use crate::config::{Disk, Memory, Nic, VmConfig, Vsock};
use crate::manifest::SEED_DISK_ID;

/// A way in which the VMM's configuration is not the wanted one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    /// The number of vCPUs.
    Vcpus(Transition<u32>),
    /// The most vCPUs that hotplug allows.
    MaxVcpus(Transition<u32>),
    /// The memory, in bytes.
    Memory(Transition<u64>),
    /// The most memory that hotplug allows, in bytes.
    MaxMemory(Transition<u64>),
    /// The guest's CID.
    Cid(Transition<u64>),
    /// The host's end of the vsock device.
    VsockSocket(Transition<PathBuf>),
    /// The kernel.
    Kernel(Transition<PathBuf>),
    /// The firmware.
    Firmware(Transition<PathBuf>),
    /// The initramfs.
    Initramfs(Transition<PathBuf>),
    /// The kernel's command line. Its text is not kept here, because people put credentials on it.
    Cmdline,
    /// The disks other than the seed.
    Disk(DeviceChange),
    /// The NICs.
    Nic(DeviceChange),
}

/// A setting as it is and as it is wanted. `None` means that it is not set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transition<T> {
    /// What the VMM has.
    pub from: Option<T>,
    /// What is wanted.
    pub to: Option<T>,
}

/// A difference in a list of devices. A device from a stock flag may have no id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceChange {
    /// The device with this id is wanted, and the VMM lacks it.
    Added(Option<String>),
    /// The VMM has the device with this id, and it is not wanted.
    Removed(Option<String>),
    /// The device with this id differs in a setting.
    Changed(Option<String>, DeviceSetting),
    /// The devices that stay are wanted in another order.
    Reordered,
    /// They are in the wanted order, except for disks that were plugged in and so came last.
    PluggedOutOfOrder,
}

/// A setting of a disk or a NIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceSetting {
    /// A disk's path.
    Path,
    /// Whether a disk is read-only.
    Readonly,
    /// A disk's format.
    ImageType,
    /// A NIC's MAC address.
    Mac,
    /// A NIC's tap.
    Tap,
    /// The socket of the process that serves a NIC.
    VhostSocket,
}

/// Every difference between the configuration that the VMM `has` and the one that the manifest
/// `wants`.
pub(super) fn between(
    has: &VmConfig,
    wants: &VmConfig,
    real_path: fn(&Path) -> PathBuf,
) -> Vec<Drift> {
    let mut has = without_what_the_vmm_drops(has);
    let mut wants = without_what_the_vmm_drops(wants);
    resolve_paths_if_they_differ(&mut has, &mut wants, real_path);

    let mut drifts = setting_drifts(&has, &wants);
    for change in device_changes(&has.disks, &wants.disks) {
        drifts.push(Drift::Disk(change));
    }
    for change in device_changes(&has.nics, &wants.nics) {
        drifts.push(Drift::Nic(change));
    }
    drifts
}

/// Two spellings of a path may name one file. If both sides spell all paths alike, none is looked
/// up, because a lookup can hang on an unreachable file server.
fn resolve_paths_if_they_differ(
    has: &mut VmConfig,
    wants: &mut VmConfig,
    real_path: fn(&Path) -> PathBuf,
) {
    let paths = paths_in(has);
    let wanted_paths = paths_in(wants);
    if paths != wanted_paths {
        for path in paths.into_iter().chain(wanted_paths) {
            *path = real_path(path);
        }
    }
}

/// The differences in everything but the disks and the NICs.
fn setting_drifts(has: &VmConfig, wants: &VmConfig) -> Vec<Drift> {
    let mut drifts = Drifts(Vec::new());
    drifts.compare(&has.cpus.boot, &wants.cpus.boot, Drift::Vcpus);
    // Without a maximum, the VMM takes the number that it boots with.
    drifts.compare(
        &has.cpus.max,
        &wants.cpus.max.or(wants.cpus.boot),
        Drift::MaxVcpus,
    );
    drifts.compare(
        &has.memory.requested(),
        &wants.memory.requested(),
        Drift::Memory,
    );
    if !has_same_ceiling(&has.memory, &wants.memory) {
        drifts.compare(
            &has.memory.ceiling(),
            &wants.memory.ceiling(),
            Drift::MaxMemory,
        );
    }

    let no_vsock = Vsock::default();
    let has_vsock = has.vsock.as_ref().unwrap_or(&no_vsock);
    let wants_vsock = wants.vsock.as_ref().unwrap_or(&no_vsock);
    drifts.compare(&has_vsock.cid, &wants_vsock.cid, Drift::Cid);
    drifts.compare(&has_vsock.socket, &wants_vsock.socket, Drift::VsockSocket);

    drifts.compare(&has.payload.kernel, &wants.payload.kernel, Drift::Kernel);
    drifts.compare(
        &has.payload.firmware,
        &wants.payload.firmware,
        Drift::Firmware,
    );
    drifts.compare(
        &has.payload.initramfs,
        &wants.payload.initramfs,
        Drift::Initramfs,
    );
    drifts.compare(&has.payload.cmdline, &wants.payload.cmdline, |_| {
        Drift::Cmdline
    });
    drifts.0
}

/// Whether both allow the same maximum of memory. `hotplug_size` is rounded up, so one
/// `max_memory_bytes` gives slightly different ceilings for different boot sizes.
fn has_same_ceiling(has: &Memory, wants: &Memory) -> bool {
    let Some(ceiling) = has.ceiling() else {
        return wants.ceiling().is_none();
    };
    let wanted = wants.ceiling().or(wants.size).unwrap_or(0);
    ceiling.abs_diff(wanted) < Memory::HOTPLUG_ALIGNMENT
}

/// When it boots firmware, the VMM drops the kernel's command line and the initramfs.
fn without_what_the_vmm_drops(config: &VmConfig) -> VmConfig {
    let mut config = config.clone();
    if config.payload.firmware.is_some() {
        config.payload.cmdline = None;
        config.payload.initramfs = None;
    }
    config
}

/// The paths that are compared, sorted.
fn paths_in(config: &mut VmConfig) -> Vec<&mut PathBuf> {
    let payload = &mut config.payload;
    let mut fields = vec![
        &mut payload.kernel,
        &mut payload.firmware,
        &mut payload.initramfs,
    ];
    fields.extend(config.disks.iter_mut().map(|disk| &mut disk.path));
    fields.extend(config.vsock.iter_mut().map(|vsock| &mut vsock.socket));
    let mut paths: Vec<_> = fields.into_iter().flatten().collect();
    paths.sort();
    paths
}

struct Drifts(Vec<Drift>);

impl Drifts {
    fn compare<T: Clone + PartialEq>(
        &mut self,
        has: &Option<T>,
        wants: &Option<T>,
        drift: fn(Transition<T>) -> Drift,
    ) {
        if has != wants {
            self.0.push(drift(Transition {
                from: has.clone(),
                to: wants.clone(),
            }));
        }
    }
}

/// A kind of device of which a VM has a list.
trait Device {
    fn id(&self) -> Option<&str>;

    /// The settings in which this device, which the VMM has, is not as `wanted` asks.
    fn differences(&self, wanted: &Self) -> Vec<DeviceSetting>;

    /// Whether this device, which the VMM has, was plugged in after the start.
    fn was_plugged_in(&self, wanted: &Self) -> bool;

    /// Whether this device, which the VMM has, is the one that `wanted` describes. A wanted device
    /// without an id is recognised by its settings.
    fn is_described_by(&self, wanted: &Self) -> bool {
        match wanted.id() {
            Some(id) => self.id() == Some(id),
            None => self.differences(wanted).is_empty(),
        }
    }
}

fn is_unmet<T: PartialEq>(has: &Option<T>, wants: &Option<T>) -> bool {
    wants.is_some() && has != wants
}

impl Device for Disk {
    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn differences(&self, wanted: &Self) -> Vec<DeviceSetting> {
        let mut settings = Vec::new();
        if is_unmet(&self.path, &wanted.path) {
            settings.push(DeviceSetting::Path);
        }
        // A disk that does not ask to be read-only asks to be writable.
        if self.readonly.unwrap_or(false) != wanted.readonly.unwrap_or(false) {
            settings.push(DeviceSetting::Readonly);
        }
        if is_unmet(&self.image_type, &wanted.image_type) {
            settings.push(DeviceSetting::ImageType);
        }
        settings
    }

    /// A hot add pins a disk to its PCI slot, and a start does not pin the manifest's disks.
    fn was_plugged_in(&self, wanted: &Self) -> bool {
        self.slot.is_some() && wanted.slot.is_none()
    }
}

impl Device for Nic {
    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn differences(&self, wanted: &Self) -> Vec<DeviceSetting> {
        let mut settings = Vec::new();
        if is_unmet(&self.mac, &wanted.mac) {
            settings.push(DeviceSetting::Mac);
        }
        if is_unmet(&self.tap, &wanted.tap) {
            settings.push(DeviceSetting::Tap);
        }
        if is_unmet(&self.vhost_socket, &wanted.vhost_socket) {
            settings.push(DeviceSetting::VhostSocket);
        }
        settings
    }

    /// We cannot tell, because a start pins NICs too. It does not matter, since a NIC keeps its
    /// slot whatever the order.
    fn was_plugged_in(&self, _: &Self) -> bool {
        false
    }
}

fn device_changes<D: Device>(has: &[D], wants: &[D]) -> Vec<DeviceChange> {
    let is_seed = |device: &D| device.id() == Some(SEED_DISK_ID);
    let id_of = |device: &D| device.id().map(str::to_owned);

    // The VMM's devices that no wanted one has been matched with yet, each with its position.
    let mut unmatched: Vec<_> = has
        .iter()
        .enumerate()
        .filter(|(_, device)| !is_seed(device))
        .collect();
    let mut matched_positions = Vec::new();
    // The positions that must be in order. Those of disks that were plugged in are left out, except
    // for the first wanted disk, which the VM boots from.
    let mut positions_that_count = Vec::new();
    let mut changes = Vec::new();
    for wanted in wants.iter().filter(|device| !is_seed(device)) {
        let Some(index) = unmatched
            .iter()
            .position(|(_, device)| device.is_described_by(wanted))
        else {
            changes.push(DeviceChange::Added(id_of(wanted)));
            continue;
        };
        let (position, device) = unmatched.remove(index);
        if matched_positions.is_empty() || !device.was_plugged_in(wanted) {
            positions_that_count.push(position);
        }
        matched_positions.push(position);
        for setting in device.differences(wanted) {
            changes.push(DeviceChange::Changed(id_of(wanted), setting));
        }
    }
    for (_, device) in unmatched {
        changes.push(DeviceChange::Removed(id_of(device)));
    }
    if !positions_that_count.is_sorted() {
        changes.push(DeviceChange::Reordered);
    } else if !matched_positions.is_sorted() {
        changes.push(DeviceChange::PluggedOutOfOrder);
    }
    changes
}

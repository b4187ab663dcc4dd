//! Decides which changes of hardware a running VM can take.

use std::path::Path;

use super::class::{Class, Verdict};
use super::compare::{Observed, Wanted};
use super::live::{Growth, Medium};
use crate::config::{Access, Disk, HotplugMethod, Nic, VmConfig, VmInfo};
use crate::manifest::{SEED_DISK_ID, Storage};
use crate::plan::TAPS_IN_SYSFS;
use crate::values::Arch;

/// virtio-mem moves memory in blocks of this size.
const MEMORY_BLOCK: u64 = 2 << 20;

pub(super) const WITHIN_MAX_VCPUS: Verdict =
    Class::Live.because("it is within the `max_vcpus` that the VM was started with");
pub(super) const CAN_UNPLUG: Verdict =
    Class::Live.because("with --unplug, the guest is asked to eject it");
const CAN_PLUG: Verdict = Class::Live.because("the VMM can plug it in");

const FROM_STOCK_FLAG: &str = "a stock flag sets it, and the VMM reads those only when it starts";
const NOT_FROM_MANIFEST: &str = "no `storage` or `networks` has put it there";
const UNDER_OTHER_ID: &str =
    "the VM has this device under another id, or another device under this id";
const SERVED_BY_PASST: &str = "passt starts and ends with the VMM";

/// What a VM's architecture and the release of its VMM allow.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// The VM's architecture.
    pub arch: Arch,
    /// Whether the release gives ACPI to an aarch64 guest that boots without firmware.
    pub has_acpi_without_firmware: bool,
}

/// The verdict if the change can be made live. The error is the reason why it takes a restart.
type Possibility = Result<Verdict, &'static str>;

pub(super) struct Hotplug<'a> {
    pub observed: Observed<'a>,
    pub wanted: Wanted<'a>,
    pub abilities: Abilities,
}

impl Hotplug<'_> {
    pub fn resize_vcpus(&self, count: Option<u32>) -> Possibility {
        let has = &self.booted_vm()?.config.cpus;
        if self.abilities.arch != Arch::X86_64 {
            return Err("the VMM adds and removes vCPUs only on x86_64");
        }
        if count != Some(self.wanted.desired.compute.vcpus.get()) {
            return Err(FROM_STOCK_FLAG);
        }
        if self.wanted.config.cpus.max.is_none() {
            return Err("the manifest has no `max_vcpus`");
        }
        if count > has.max {
            return Err("it is more than the `max_vcpus` that the VM was started with");
        }
        Ok(WITHIN_MAX_VCPUS)
    }

    pub fn resize_memory(&self, bytes: Option<u64>) -> Possibility {
        let has = &self.booted_vm()?.config.memory;
        let wanted = self.wanted.desired.compute.memory_bytes.bytes();
        if bytes != Some(wanted) {
            return Err(FROM_STOCK_FLAG);
        }
        let (Some(at_start), Some(ceiling), Some(HotplugMethod::VirtioMem)) =
            (has.size, has.ceiling(), has.hotplug_method)
        else {
            return Err("the VM was not started with a larger `max_memory_bytes`");
        };
        if wanted > ceiling {
            return Err("it is more than the `max_memory_bytes` that the VM was started with");
        }
        if wanted < at_start {
            return Err(
                "it is less than the VM was started with, which the guest cannot give back",
            );
        }
        if !(wanted - at_start).is_multiple_of(MEMORY_BLOCK) {
            return Err("memory is added in steps of 2 MiB");
        }
        Ok(Class::Live.because("it is within the `max_memory_bytes` that the VM was started with"))
    }

    pub fn grow(&self, growth: &Growth) -> Possibility {
        let has = &self.booted_vm()?.config;
        let id = &growth.id;
        let path_of =
            |config: &VmConfig| Some((self.observed.real_path)(config.disk(id)?.path.as_ref()?));
        let is_writable = has.disk(id).is_some_and(|disk| disk.readonly != Some(true));
        if !is_writable || path_of(has) != path_of(self.wanted.config) {
            return Err("the running VM is not writing this file, so the next start grows it");
        }
        match growth.medium {
            Medium::File => Ok(Class::Live.because("the VMM can grow a file that has no base")),
            Medium::GrownByOwner => {
                Ok(Class::Live.because("the VMM can tell the guest its new size"))
            }
            Medium::Overlay => Err("the VMM cannot grow an overlay, so the next start does"),
        }
    }

    pub fn add_disk(&self, id: Option<&str>) -> Possibility {
        let has = &self.vm_with_hotplug()?.config;
        let mut disks = self.wanted.desired.storage.iter();
        let storage = disks
            .find(|disk| Some(&*disk.id) == id)
            .ok_or(FROM_STOCK_FLAG)?;
        let planned = self.wanted.config.disk(&storage.id);
        let path = planned
            .and_then(|disk| disk.path.as_deref())
            .ok_or(FROM_STOCK_FLAG)?;
        if has.has_device(&storage.id) || self.has_file(has, path) {
            return Err(UNDER_OTHER_ID);
        }
        let is_first = self.wanted.desired.storage.first() == Some(storage);
        let is_seed = |disk: &Disk| disk.id.as_deref() == Some(SEED_DISK_ID);
        if is_first && !has.disks.iter().all(is_seed) {
            return Err("it is the first disk, and so the one that the VM is to boot from");
        }
        self.check_landlock(has, storage, path)?;
        Ok(CAN_PLUG)
    }

    /// Fails if Landlock would keep the VMM from opening the disk at `path`, or its base.
    fn check_landlock(
        &self,
        config: &VmConfig,
        storage: &Storage,
        path: &Path,
    ) -> Result<(), &'static str> {
        let real_path = self.observed.real_path;
        let needed = if storage.read_only {
            Access::Read
        } else {
            Access::ReadWrite
        };
        if !config.landlock_admits(&real_path(path), needed) {
            return Err("Landlock has no rule for its folder");
        }
        if let Some(base) = &storage.base
            && !config.landlock_admits(&real_path(base), Access::Read)
        {
            return Err("Landlock has no rule for its base");
        }
        Ok(())
    }

    pub fn add_nic(&self, id: Option<&str>) -> Possibility {
        let has = &self.vm_with_hotplug()?.config;
        let id = id.ok_or(FROM_STOCK_FLAG)?;
        let planned = self.wanted.config.nic(id).ok_or(FROM_STOCK_FLAG)?;
        let mut networks = self.wanted.desired.networks.iter();
        let network = networks.find(|network| network.mac_address == planned.mac);
        if network.ok_or(FROM_STOCK_FLAG)?.user {
            return Err(SERVED_BY_PASST);
        }
        let is_same = |nic: &Nic| nic.mac == planned.mac || nic.tap == planned.tap;
        if has.has_device(id) || has.nics.iter().any(is_same) {
            return Err(UNDER_OTHER_ID);
        }
        if !has.landlock_admits(Path::new(TAPS_IN_SYSFS), Access::Read) {
            return Err("Landlock admits taps only if the VM was started with one");
        }
        Ok(CAN_PLUG)
    }

    pub fn unplug_disk(&self, id: Option<&str>) -> Possibility {
        let info = self.vm_with_hotplug()?;
        let id = id.ok_or(NOT_FROM_MANIFEST)?;
        if !self.observed.disk_ids.iter().any(|own| own == id) {
            return Err(NOT_FROM_MANIFEST);
        }
        if let Some(path) = info.config.disk(id).and_then(|disk| disk.path.as_ref())
            && self.has_file(self.wanted.config, path)
        {
            return Err(UNDER_OTHER_ID);
        }
        unplug(info, id)
    }

    pub fn unplug_nic(&self, id: Option<&str>) -> Possibility {
        let info = self.vm_with_hotplug()?;
        let id = id.ok_or(NOT_FROM_MANIFEST)?;
        let nic = info.config.nic(id).ok_or(NOT_FROM_MANIFEST)?;
        let mut networks = self.observed.nics.values();
        let network = networks.find(|network| network.mac_address == nic.mac);
        if network.ok_or(NOT_FROM_MANIFEST)?.user {
            return Err(SERVED_BY_PASST);
        }
        let is_same = |wanted: &Nic| wanted.mac == nic.mac || wanted.tap == nic.tap;
        if self.wanted.config.nics.iter().any(is_same) {
            return Err(UNDER_OTHER_ID);
        }
        unplug(info, id)
    }

    fn booted_vm(&self) -> Result<&VmInfo, &'static str> {
        let info = self.observed.info.filter(|info| info.state.has_guest());
        info.ok_or("the VM has no guest to take it")
    }

    /// The VM, if it can take hotplugged devices. That needs ACPI, through which the guest learns
    /// of them.
    fn vm_with_hotplug(&self) -> Result<&VmInfo, &'static str> {
        let info = self.booted_vm()?;
        let payload = &info.config.payload;
        let cmdline = payload.cmdline.as_deref().unwrap_or_default();
        let asks_for_acpi = cmdline.split_whitespace().any(|word| word == "acpi=on");
        match self.abilities.arch {
            Arch::X86_64 => Ok(info),
            Arch::Riscv64 => Err("the VMM has no hotplug on riscv64"),
            Arch::Aarch64 if payload.firmware.is_some() => Ok(info),
            Arch::Aarch64 if !self.abilities.has_acpi_without_firmware => {
                Err("before v54, hotplug on aarch64 takes a boot through firmware")
            }
            Arch::Aarch64 if asks_for_acpi => Ok(info),
            Arch::Aarch64 => Err("hotplug on aarch64 takes firmware, or acpi=on in `cmdline`"),
        }
    }

    fn has_file(&self, config: &VmConfig, path: &Path) -> bool {
        let real_path = self.observed.real_path;
        let file = real_path(path);
        let mut paths = config.disks.iter().filter_map(|disk| disk.path.as_deref());
        paths.any(|other| real_path(other) == file)
    }
}

/// Refuses an unplug that would rename a NIC. At the guest's next reboot, each device that is not
/// pinned moves down into any free slot, and the guest names a NIC after its slot.
fn unplug(info: &VmInfo, id: &str) -> Possibility {
    let freed = info.slot_of(Some(id));
    let would_move = |nic: &Nic| nic.slot.is_none() && info.slot_of(nic.id.as_deref()) > freed;
    if info.config.nics.iter().any(would_move) {
        return Err("a NIC that is not pinned to its PCI slot would move at the next reboot");
    }
    Ok(CAN_UNPLUG)
}

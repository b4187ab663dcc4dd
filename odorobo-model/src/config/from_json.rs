//! Reads the VMM's JSON: its answer to `vm.info`, and a snapshot's `config.json`.
//!
//! Reading is lenient, because each release of the VMM adds and changes keys. A key that is
//! unknown is passed over, and a value of an unexpected type leaves its field empty.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use serde_json::Value;

use super::option_value::OptionValue;
use super::options::Options;
use super::sections::CONSOLE_MODES;
use super::types::{
    BootPayload, Console, Cpus, Disk, HotplugMethod, ImageType, LandlockRule, Memory, Nic,
    Platform, VmConfig, Vsock,
};
use crate::values::Mac;

/// The VMM's answer to `vm.info`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmInfo {
    /// What the VM is doing.
    pub state: VmState,
    /// What the VMM was asked for, with its defaults filled in.
    pub config: VmConfig,
    /// The bytes of memory that the guest has accepted. This is `None` while a balloon is inflated.
    pub actual_memory: Option<u64>,
    /// The slot of each device on the first PCI segment, by its id. A device that is being unplugged
    /// has left `config`, and stays here until the guest has ejected it.
    pub slots: BTreeMap<String, u8>,
}

impl VmInfo {
    /// Returns `None` if the answer has no state or no configuration.
    pub fn from_json(json: &Value) -> Option<Self> {
        let state = VmState::from_name(json["state"].as_str()?);
        if !json["config"].is_object() {
            return None;
        }
        let has_inflated_balloon = json["config"]["balloon"]["size"].as_u64() > Some(0);
        let actual_memory = if has_inflated_balloon {
            None
        } else {
            json["memory_actual_size"].as_u64()
        };
        Some(Self {
            state,
            config: VmConfig::from_json(&json["config"]),
            actual_memory,
            slots: slots_in(&json["device_tree"]),
        })
    }

    /// The NIC with this MAC address.
    pub fn nic_with(&self, mac: Option<Mac>) -> Option<&Nic> {
        self.config.nics.iter().find(|nic| nic.mac == mac)
    }

    /// Whether the device with this id has been unplugged, and the guest has yet to eject it.
    pub fn is_ejecting(&self, id: &str) -> bool {
        self.slots.contains_key(id) && !self.config.has_device(id)
    }

    /// The slot that the device with this id is in now.
    pub fn slot_of(&self, id: Option<&str>) -> Option<u8> {
        self.slots.get(id?).copied()
    }
}

fn slots_in(device_tree: &Value) -> BTreeMap<String, u8> {
    let mut slots = BTreeMap::new();
    for (name, node) in device_tree.as_object().into_iter().flatten() {
        // An address reads 0000:00:1f.0, where 1f is the slot.
        if let Some(address) = node["pci_bdf"].as_str()
            && let Some(rest) = address.strip_prefix("0000:00:")
            && let Some((digits, _function)) = rest.split_once('.')
            && let Ok(slot) = u8::from_str_radix(digits, 16)
        {
            let id = name.strip_prefix("_virtio-pci-").unwrap_or(name);
            slots.insert(id.to_owned(), slot);
        }
    }
    slots
}

/// The state of a VM in its VMM. It displays as the VMM names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VmState {
    /// It has not booted yet.
    Created,
    /// Its guest runs.
    Running,
    /// Its guest has shut down, and the VMM lives on.
    Shutdown,
    /// Its guest is paused.
    Paused,
    /// A state that we do not act on, such as a debugger's `BreakPoint`.
    Other(String),
}

impl VmState {
    fn from_name(name: &str) -> Self {
        match name {
            "Created" => Self::Created,
            "Running" => Self::Running,
            "Shutdown" => Self::Shutdown,
            "Paused" => Self::Paused,
            other => Self::Other(other.to_owned()),
        }
    }

    /// Whether a guest has booted and has not shut down. It may be paused.
    pub fn has_guest(&self) -> bool {
        !matches!(self, Self::Created | Self::Shutdown)
    }
}

impl Display for VmState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "Created",
            Self::Running => "Running",
            Self::Shutdown => "Shutdown",
            Self::Paused => "Paused",
            Self::Other(name) => name,
        })
    }
}

impl VmConfig {
    /// Reads the typed fields from the VMM's JSON. What has no field is not kept.
    pub fn from_json(json: &Value) -> Self {
        Self {
            cpus: cpus(&json["cpus"]),
            memory: memory(&json["memory"]),
            payload: payload(&json["payload"]),
            disks: items(&json["disks"]).iter().map(disk).collect(),
            nics: items(&json["net"]).iter().map(nic).collect(),
            platform: platform(&json["platform"]),
            serial: console(&json["serial"]),
            console: console(&json["console"]),
            vsock: vsock(&json["vsock"]),
            landlock: json["landlock_enable"] == true,
            landlock_rules: items(&json["landlock_rules"])
                .iter()
                .map(landlock_rule)
                .collect(),
            // The JSON describes the VM alone, and not the VMM's process.
            ..Self::default()
        }
    }
}

fn cpus(json: &Value) -> Cpus {
    let count = |json: &Value| u32::try_from(json.as_u64()?).ok();
    Cpus {
        boot: count(&json["boot_vcpus"]),
        max: count(&json["max_vcpus"]),
        options: Options::default(),
    }
}

fn memory(json: &Value) -> Memory {
    let hotplug_method = match json["hotplug_method"].as_str() {
        Some("Acpi") => Some(HotplugMethod::Acpi),
        Some("VirtioMem") => Some(HotplugMethod::VirtioMem),
        _ => None,
    };
    Memory {
        size: json["size"].as_u64(),
        shared: json["shared"].as_bool(),
        hugepages: json["hugepages"].as_bool(),
        hotplug_method,
        hotplug_size: json["hotplug_size"].as_u64(),
        hotplugged_size: json["hotplugged_size"].as_u64(),
        options: Options::default(),
    }
}

fn payload(json: &Value) -> BootPayload {
    BootPayload {
        firmware: path(&json["firmware"]),
        kernel: path(&json["kernel"]),
        initramfs: path(&json["initramfs"]),
        cmdline: text(&json["cmdline"]),
        igvm: path(&json["igvm"]),
    }
}

fn disk(json: &Value) -> Disk {
    let image_type = match json["image_type"].as_str() {
        Some("Raw") => Some(ImageType::Raw),
        Some("Qcow2") => Some(ImageType::Qcow2),
        Some("FixedVhd") => Some(ImageType::FixedVhd),
        Some("Vhdx") => Some(ImageType::Vhdx),
        Some("FlatVmdk") => Some(ImageType::FlatVmdk),
        _ => None,
    };
    Disk {
        id: text(&json["id"]),
        path: path(&json["path"]),
        image_type,
        readonly: json["readonly"].as_bool(),
        backing_files: json["backing_files"].as_bool(),
        sparse: json["sparse"].as_bool(),
        serial: text(&json["serial"]),
        slot: pinned_slot(json),
        options: Options::default(),
    }
}

fn nic(json: &Value) -> Nic {
    Nic {
        id: text(&json["id"]),
        mac: json["mac"].as_str().and_then(OptionValue::from_text),
        tap: text(&json["tap"]),
        vhost_user: json["vhost_user"].as_bool(),
        vhost_socket: path(&json["vhost_socket"]),
        slot: pinned_slot(json),
        options: Options::default(),
    }
}

fn platform(json: &Value) -> Platform {
    Platform {
        oem_strings: items(&json["oem_strings"])
            .iter()
            .filter_map(text)
            .collect(),
        serial_number: text(&json["serial_number"]),
        system_serial_number: text(&json["system_serial_number"]),
        options: Options::default(),
    }
}

fn console(json: &Value) -> Option<Console> {
    if !json.is_object() {
        return None;
    }
    let name = json["mode"].as_str().unwrap_or_default();
    let known = CONSOLE_MODES
        .into_iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name));
    Some(Console {
        mode: known.map(|(_, mode)| mode),
        file: path(&json["file"]),
        socket: path(&json["socket"]),
        options: Options::default(),
    })
}

fn vsock(json: &Value) -> Option<Vsock> {
    if !json.is_object() {
        return None;
    }
    Some(Vsock {
        cid: json["cid"].as_u64(),
        socket: path(&json["socket"]),
        id: text(&json["id"]),
        options: Options::default(),
    })
}

fn landlock_rule(json: &Value) -> LandlockRule {
    LandlockRule {
        path: path(&json["path"]),
        access: json["access"].as_str().and_then(OptionValue::from_text),
        options: Options::default(),
    }
}

fn pinned_slot(device: &Value) -> Option<u8> {
    u8::try_from(device["pci_device_id"].as_u64()?).ok()
}

fn text(json: &Value) -> Option<String> {
    json.as_str().map(str::to_owned)
}

fn path(json: &Value) -> Option<PathBuf> {
    json.as_str().map(PathBuf::from)
}

/// The items of a list. The VMM writes an empty list as `null`.
fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

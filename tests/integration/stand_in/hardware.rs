//! What a booted guest has, which can lag behind what the config asks for.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde_json::{Value, json};

use super::config::devices;
use super::error::Result;

pub struct Hardware {
    vcpus: Vec<VcpuThread>,
    pub memory: u64,
    devices: Vec<Device>,
}

struct Device {
    id: String,
    slot: u64,
    /// The open and locked file, if the device is a disk.
    file: Option<File>,
}

impl Hardware {
    /// The hardware at a boot. Each device without a `pci_device_id` takes the lowest free slot, in
    /// the order in which the VMM adds devices.
    pub fn of(config: &Value) -> Result<Self> {
        let memory = &config["memory"];
        let mut hardware = Self {
            vcpus: Vec::new(),
            memory: memory["size"].as_u64().unwrap_or(0)
                + memory["hotplugged_size"].as_u64().unwrap_or(0),
            devices: Vec::new(),
        };
        hardware.set_vcpus(config["cpus"]["boot_vcpus"].as_u64().unwrap_or(1))?;

        let rng = json!({"id": "__rng"});
        let console = json!({"id": "__console"});
        let mut all = Vec::new();
        let mode = config["console"]["mode"].as_str().unwrap_or_default();
        if !mode.eq_ignore_ascii_case("off") {
            all.push(&console);
        }
        all.extend(devices(config, "disks"));
        all.extend(devices(config, "net"));
        all.push(&rng);
        if let Some(vsock) = config.get("vsock") {
            all.push(vsock);
        }
        let pinned: Vec<u64> = all
            .iter()
            .filter_map(|device| device["pci_device_id"].as_u64())
            .collect();
        for device in all {
            hardware.plug_beside(device, &pinned)?;
        }
        Ok(hardware)
    }

    pub fn vcpu_count(&self) -> u64 {
        self.vcpus.len() as u64
    }

    pub fn set_vcpus(&mut self, count: u64) -> Result<()> {
        self.vcpus.truncate(count.try_into()?);
        while self.vcpu_count() < count {
            self.vcpus.push(VcpuThread::start(self.vcpus.len())?);
        }
        Ok(())
    }

    pub fn plug(&mut self, device: &Value) -> Result<()> {
        self.plug_beside(device, &[])
    }

    fn plug_beside(&mut self, device: &Value, reserved: &[u64]) -> Result<()> {
        let is_free = |slot: &u64| self.devices.iter().all(|other| other.slot != *slot);
        let slot = match device["pci_device_id"].as_u64() {
            Some(slot) => Some(slot).filter(is_free),
            None => (1..32).find(|slot| is_free(slot) && !reserved.contains(slot)),
        };
        let slot = slot.ok_or("the PCI slot is in use")?;
        let id = device["id"]
            .as_str()
            .map_or(format!("_device{slot}"), str::to_owned);
        if self.devices.iter().any(|other| other.id == id) {
            return Err("the id is in use".into());
        }
        let file = match device.get("path") {
            Some(_) => Some(open_and_lock(device)?),
            None => None,
        };
        self.devices.push(Device { id, slot, file });
        Ok(())
    }

    pub fn eject(&mut self, id: &str) {
        self.devices.retain(|device| device.id != id);
    }

    pub fn file_of(&self, id: &str) -> Option<&File> {
        self.devices
            .iter()
            .find(|device| device.id == id)?
            .file
            .as_ref()
    }

    pub fn disk_files(&self) -> Vec<&File> {
        self.devices
            .iter()
            .filter_map(|device| device.file.as_ref())
            .collect()
    }

    pub fn unlock_disks(&self) -> Result<()> {
        for file in self.disk_files() {
            set_lock(file, libc::F_UNLCK, 0)?;
        }
        Ok(())
    }

    pub fn device_tree(&self) -> Value {
        let mut tree = json!({});
        for Device { id, slot, .. } in &self.devices {
            tree[format!("_virtio-pci-{id}")] = json!({"pci_bdf": format!("0000:00:{slot:02x}.0")});
        }
        tree
    }
}

/// An idle thread that is named like a vCPU's thread in the VMM, because the product counts those.
/// As in the VMM, it has started by the time that a boot returns, and has ended before the next
/// boot begins.
struct VcpuThread {
    /// The thread meets its owner here twice: when it has started, and when it is to end.
    meeting: Arc<Barrier>,
    thread: Option<JoinHandle<()>>,
}

impl VcpuThread {
    fn start(index: usize) -> Result<Self> {
        let meeting = Arc::new(Barrier::new(2));
        let its_meeting = Arc::clone(&meeting);
        let thread = thread::Builder::new()
            .name(format!("vcpu{index}"))
            .spawn(move || {
                its_meeting.wait();
                its_meeting.wait();
            })?;
        meeting.wait();
        Ok(Self {
            meeting,
            thread: Some(thread),
        })
    }
}

impl Drop for VcpuThread {
    fn drop(&mut self) {
        self.meeting.wait();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Takes the same kind of lock as the VMM does, on the bytes that the disk has now.
fn open_and_lock(disk: &Value) -> Result<File> {
    let path = disk["path"].as_str().ok_or("a disk has no path")?;
    let read_only = disk["readonly"] == true;
    let file = File::options()
        .read(true)
        .write(!read_only)
        .open(path)
        .map_err(|error| format!("{path}: {error}"))?;
    let lock_type = if read_only {
        libc::F_RDLCK
    } else {
        libc::F_WRLCK
    };
    let size = (&file).seek(SeekFrom::End(0))?;
    set_lock(&file, lock_type, size)?;
    Ok(file)
}

/// A length of 0 stands for all bytes, even those past the end.
fn set_lock(file: &File, lock_type: libc::c_int, length: u64) -> Result<()> {
    let lock = libc::flock {
        l_type: lock_type.try_into()?,
        l_whence: 0,
        l_start: 0,
        l_len: length.try_into()?,
        l_pid: 0,
    };
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock))?;
    Ok(())
}

//! The requests that change a VM which has no real guest.
//!
//! As in the VMM, the config changes at once. The hardware follows if the guest answers.

use serde_json::{Value, json};

use super::config::{add_device, devices};
use super::error::{Result, refuse};
use super::hardware::Hardware;

pub const ENDPOINTS: [&str; 5] = [
    "vm.add-disk",
    "vm.add-net",
    "vm.remove-device",
    "vm.resize",
    "vm.resize-disk",
];

pub struct Hotplug<'a> {
    pub config: &'a mut Value,
    pub hardware: &'a mut Hardware,
    pub guest_answers: bool,
}

impl Hotplug<'_> {
    pub fn handle(&mut self, endpoint: &str, body: Value) -> Result<()> {
        match endpoint {
            "vm.add-disk" => self.add("disks", body),
            "vm.add-net" => self.add("net", body),
            "vm.remove-device" => self.remove(&body["id"]),
            "vm.resize-disk" => self.resize_disk(&body),
            _ => match (body["desired_vcpus"].as_u64(), body["desired_ram"].as_u64()) {
                (Some(count), None) => self.resize_vcpus(count),
                (None, Some(bytes)) => self.resize_memory(bytes),
                _ => Err("the stand-in resizes one thing at a time".into()),
            },
        }
    }

    fn add(&mut self, key: &str, device: Value) -> Result<()> {
        self.hardware.plug(&device)?;
        add_device(self.config, key, device);
        Ok(())
    }

    fn remove(&mut self, id: &Value) -> Result<()> {
        for key in ["disks", "net"] {
            let mut all = devices(self.config, key).to_vec();
            if let Some(index) = all.iter().position(|device| device["id"] == *id) {
                all.remove(index);
                self.config[key] = all.into();
                if self.guest_answers {
                    self.hardware.eject(id.as_str().unwrap_or_default());
                }
                return Ok(());
            }
        }
        Err("there is no such device".into())
    }

    /// Like the VMM, this cuts a file short if it is asked to.
    fn resize_disk(&mut self, body: &Value) -> Result<()> {
        let mut disks = devices(self.config, "disks").iter();
        if !disks.any(|disk| disk["id"] == body["id"] && disk["image_type"] == "Raw") {
            return Err("the stand-in resizes only raw disks".into());
        }
        let file = self
            .hardware
            .file_of(body["id"].as_str().unwrap_or_default());
        let bytes = body["desired_size"].as_u64().ok_or("there is no size")?;
        let file = file.ok_or("there is no such disk")?;
        // A block device cannot be resized here. Its owner must have grown it already.
        if file.metadata()?.is_file() {
            file.set_len(bytes)?;
        }
        Ok(())
    }

    fn resize_vcpus(&mut self, count: u64) -> Result<()> {
        let cpus = &mut self.config["cpus"];
        let present = self.hardware.vcpu_count();
        if count != present && cpus["boot_vcpus"].as_u64() < Some(present) {
            return refuse(429, "a vCPU is still to be removed");
        }
        if Some(count) > cpus["max_vcpus"].as_u64() {
            return Err("that is more than the most vCPUs".into());
        }
        cpus["boot_vcpus"] = json!(count);
        if count > present || self.guest_answers {
            self.hardware.set_vcpus(count)?;
        }
        Ok(())
    }

    fn resize_memory(&mut self, bytes: u64) -> Result<()> {
        let memory = &mut self.config["memory"];
        let number = |key: &str| memory[key].as_u64().unwrap_or(0);
        let added = bytes
            .checked_sub(number("size"))
            .ok_or("that is less than at the boot")?;
        if added > number("hotplug_size") || added == number("hotplugged_size") {
            return Err("virtio-mem cannot be resized to that".into());
        }
        memory["hotplugged_size"] = json!(added);
        if self.guest_answers {
            self.hardware.memory = bytes;
        }
        Ok(())
    }
}

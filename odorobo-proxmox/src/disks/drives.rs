//! Sorts the guest's drives into disks, CD-ROM drives and the cloud-init drive.

use super::boot_order;
use super::disk::{self, Disk};
use crate::config::{Properties, Section, Setting};
use crate::report::{ImportReport, Subject};
use crate::storage::Storages;

/// The guest's drives, by what they hold.
#[derive(Default)]
pub struct Drives<'a> {
    /// The disks, in boot order.
    pub disks: Vec<Disk>,
    /// The drive that holds the cloud-init seed. It has no entry in the report yet.
    pub cloud_init: Option<&'a Setting>,
    /// The keys of the CD-ROM drives that hold an image.
    loaded_cdroms: Vec<&'a str>,
}

/// Translates the drives, and the keys that give their boot order.
pub fn translate<'a>(
    keys: &'a Section,
    vmid: u32,
    storages: &Storages,
    report: &mut ImportReport,
) -> Drives<'a> {
    let boot_order = boot_order::translate(keys, report);

    let blockers_before = report.blockers();
    let mut drives = Drives::default();
    for setting in boot_order::sorted_drives(keys, &boot_order) {
        if let Err(cause) = drives.add(setting, vmid, storages, report) {
            report.block_invalid(setting, &cause);
        }
    }
    // If a drive is a blocker, it may be the one that boots, and a warning would mislead.
    if report.blockers() == blockers_before {
        drives.warn_unless_a_disk_boots(keys, &boot_order, report);
    }
    drives.warn_of_renamed_disks(keys, report);
    drives
}

impl<'a> Drives<'a> {
    /// Adds one drive. An error says why its value is not valid.
    fn add(
        &mut self,
        setting: &'a Setting,
        vmid: u32,
        storages: &Storages,
        report: &mut ImportReport,
    ) -> Result<(), String> {
        let mut options = Properties::parse(&setting.value, Some("file"))?;
        let volume_id = options
            .take("file")
            .or_else(|| options.take("volume"))
            .ok_or("names no volume")?;
        let media = options.take("media").unwrap_or("disk");

        if let Some(owner) = cloud_init_owner(volume_id) {
            self.add_cloud_init_drive(setting, owner, vmid, report);
        } else if volume_id == "cdrom" {
            report.block_droppable(
                setting,
                "passes the node's CD-ROM drive through",
                "eject it in Proxmox",
            );
        } else if volume_id == "none" {
            report.dropped(setting, "an empty drive");
        } else if media == "cdrom" {
            self.loaded_cdroms.push(&setting.key);
            report.dropped(
                setting,
                "the VMM has no CD-ROM drive; the image can be a `read_only` disk",
            );
        } else if media == "disk" {
            let disk = disk::translate(setting, volume_id, options, storages, &self.disks, report)?;
            if let Some(disk) = disk {
                self.disks.push(disk);
            }
        } else {
            return Err("`media` is neither disk nor cdrom".into());
        }
        Ok(())
    }

    fn add_cloud_init_drive(
        &mut self,
        setting: &'a Setting,
        owner: &str,
        vmid: u32,
        report: &mut ImportReport,
    ) {
        if owner != vmid.to_string() {
            report.block_droppable(
                setting,
                &format!("is the cloud-init drive of VM {owner}, and this is VM {vmid}"),
                "give the right --vmid",
            );
        } else if self.cloud_init.is_some() {
            report.dropped(setting, "a second cloud-init drive");
        } else {
            self.cloud_init = Some(setting);
        }
    }

    /// Warns if there is no disk, or if Proxmox tries a NIC or a CD-ROM image before any disk.
    fn warn_unless_a_disk_boots(
        &self,
        keys: &Section,
        boot_order: &[&str],
        report: &mut ImportReport,
    ) {
        let subject = Subject::new("boot", keys.get("boot").map(|boot| boot.line));
        if self.disks.is_empty() {
            report.warn(
                subject,
                "the guest has no disk to boot from",
                "add one to `storage`, or a `boot.kernel`",
            );
            return;
        }
        for &key in boot_order {
            if self.disks.iter().any(|disk| disk.id == key) {
                return;
            }
            let is_nic = key.starts_with("net") && keys.contains_key(key);
            if is_nic || self.loaded_cdroms.contains(&key) {
                report.warn(
                    subject,
                    &format!("Proxmox tries {key} first, and the manifest boots from disks alone"),
                    "check that the system is installed on the first disk",
                );
                return;
            }
        }
    }

    /// Warns once, at the first disk that is not on the virtio bus already.
    fn warn_of_renamed_disks(&self, keys: &Section, report: &mut ImportReport) {
        for disk in &self.disks {
            if !disk.id.starts_with("virtio") {
                report.warn(
                    &keys[&disk.id],
                    "every disk becomes a virtio one, so /dev/sdX becomes /dev/vdX",
                    "before the move, mount by UUID or label, and check that the initramfs has \
                     virtio_blk",
                );
                return;
            }
        }
    }
}

/// The VMID in the name of a cloud-init volume, which holds `vm-<VMID>-cloudinit`.
fn cloud_init_owner(volume_id: &str) -> Option<&str> {
    let (before_suffix, _) = volume_id.rsplit_once("-cloudinit")?;
    let (_, owner) = before_suffix.rsplit_once("vm-")?;
    if owner.parse::<u32>().is_err() {
        return None;
    }
    Some(owner)
}

//! Reads the order in which Proxmox tries the guest's devices, and sorts the drives by it.

use crate::config::{Properties, Section, Setting, key_index, split_list};
use crate::report::ImportReport;

/// The buses with their numbers of slots, in the order in which Proxmox looks for a first disk.
const BUSES: [(&str, u32); 4] = [("ide", 4), ("scsi", 31), ("virtio", 16), ("sata", 6)];

/// The letters of the older form of `boot`: floppy, disk, CD-ROM and network.
const LEGACY_LETTERS: &str = "acdn";
const LEGACY_DISK_LETTER: char = 'c';

/// The value of `boot`, which has two forms.
#[derive(Default)]
struct Boot<'a> {
    /// The keys in the newer form, `order=scsi0;net0`.
    order: Vec<&'a str>,
    /// The letters in the older form, `cdn`. There, `bootdisk` says which disk is meant.
    legacy_letters: Option<&'a str>,
}

/// Reports on `boot` and `bootdisk`, and returns the keys of the devices to boot from, in order.
pub fn translate<'a>(keys: &'a Section, report: &mut ImportReport) -> Vec<&'a str> {
    let mut boot = Boot::default();
    if let Some(setting) = keys.get("boot")
        && let Some(parsed) = report.value_or_block(setting, parse_boot(&setting.value))
    {
        report.translated(setting, "the order of `storage`");
        boot = parsed;
    }

    if let Some(bootdisk) = keys.get("bootdisk") {
        // The default for `boot` lists the disk.
        let lists_disk = boot
            .legacy_letters
            .is_none_or(|letters| letters.contains(LEGACY_DISK_LETTER));
        if !boot.order.is_empty() {
            report.dropped(bootdisk, "`boot: order=` replaces it");
        } else if !lists_disk {
            report.dropped(bootdisk, "`boot` does not list the disk");
        } else if !keys.contains_key(&bootdisk.value) {
            report.dropped(bootdisk, "it names no drive");
        } else {
            report.translated(bootdisk, "the order of `storage`");
            boot.order.push(&bootdisk.value);
        }
    }
    boot.order
}

/// The settings of all drives: first those in `boot_order`, and then the rest by bus and slot.
pub fn sorted_drives<'a>(keys: &'a Section, boot_order: &[&str]) -> Vec<&'a Setting> {
    let mut drives = Vec::new();
    for (bus, slots) in BUSES {
        let mut on_bus = Vec::new();
        for setting in keys.values() {
            if let Some(slot) = key_index(&setting.key, bus, slots) {
                on_bus.push((slot, setting));
            }
        }
        on_bus.sort_by_key(|(slot, _)| *slot);
        drives.extend(on_bus.into_iter().map(|(_, setting)| setting));
    }
    // The sort is stable, so the drives that are not listed keep their order.
    drives.sort_by_key(|drive| {
        let position = boot_order.iter().position(|key| *key == drive.key);
        position.unwrap_or(usize::MAX)
    });
    drives
}

fn parse_boot(text: &str) -> Result<Boot<'_>, String> {
    let mut options = Properties::parse(text, Some("legacy"))?;
    let order = options.take("order").unwrap_or_default();
    let legacy_letters = options.take("legacy");
    if let Some(letters) = legacy_letters
        && !letters.chars().all(|c| LEGACY_LETTERS.contains(c))
    {
        return Err("is neither `order=` with a list of devices, nor letters out of `acdn`".into());
    }
    options.finish()?;
    Ok(Boot {
        order: split_list(order).collect(),
        legacy_letters,
    })
}

//! The keys that a manifest has no place for: why each is dropped, or why it blocks.

use odorobo_model::text::closest;

use super::config::{Config, Properties, Setting, boolean, index_of, list};
use super::report::{ImportReport, Subject};

/// A name such as `usb/14` stands for `usb0` to `usb13`.
const DROPPED: [(&str, &str); 17] = [
    (
        "vga keyboard tablet audio0 spice_enhancements",
        "there is no display, input or sound; use the serial console",
    ),
    ("cpu", "the guest sees the host's CPU model"),
    (
        "cpulimit cpuunits affinity",
        "the host schedules the VMM; set limits on its service",
    ),
    (
        "numa numa/8",
        "the guest gets one NUMA node; `vmm_args` can add --numa",
    ),
    (
        "hugepages keephugepages allow-ksm",
        "memory is in plain pages; `vmm_args` can add --memory options",
    ),
    (
        "balloon shares",
        "the guest keeps all its memory; `vmm_args` can add --balloon",
    ),
    (
        "hotplug machine scsihw acpi kvm tdf",
        "the VMM has one machine type, with virtio devices",
    ),
    (
        "localtime startdate",
        "the guest's clock starts at the host's time, in UTC",
    ),
    (
        "freeze reboot",
        "the guest runs at once, and a reboot restarts it",
    ),
    (
        "watchdog",
        "the VMM lacks this device; `vmm_args` can add --watchdog, a virtio one",
    ),
    ("rng0", "the VMM always gives the guest a virtio-rng device"),
    ("vmgenid", "the manifest has no VM generation id"),
    (
        "agent",
        "there is no serial channel for the agent; `vsock.agent` reaches it over vsock",
    ),
    (
        "onboot autostart startup",
        "a manifest does not start itself; enable a service for it",
    ),
    (
        "protection hookscript migrate_speed migrate_downtime vmstatestorage",
        "only Proxmox acts on this",
    ),
    (
        "unused/256",
        "the volume is not attached, and stays where it is",
    ),
    (
        "meta parent snaptime runningmachine runningcpu running-nets-host-mtu digest",
        "Proxmox's own bookkeeping",
    ),
];

const BLOCKING: [(&str, &str, &str); 8] = [
    (
        "hostpci/16",
        "passes a PCI device of the node through",
        "remove the device in Proxmox",
    ),
    (
        "parallel/3",
        "passes a port of the node through",
        "remove the port in Proxmox",
    ),
    (
        "ivshmem",
        "shares memory with the node",
        "remove the device in Proxmox",
    ),
    (
        "virtiofs/10",
        "shares a folder of the node",
        "remove the share in Proxmox",
    ),
    (
        "tpmstate0",
        "the TPM's contents do not move, and keys sealed to it are lost",
        "unseal them and remove the TPM",
    ),
    (
        "amd-sev intel-tdx",
        "the guest's memory would no longer be confidential",
        "keep the guest on Proxmox",
    ),
    (
        "lock snapstate",
        "Proxmox is in the middle of an operation on this guest",
        "let it finish",
    ),
    (
        "vmstate",
        "the guest is hibernated, and its memory would be lost",
        "resume it and shut it down",
    ),
];

/// For suggestions only: the modules that translate them claim their own keys.
const TRANSLATED: &str = "name description tags sockets cores vcpus memory boot bootdisk bios args smbios1 ostype \
    arch template citype ciuser cipassword sshkeys ciupgrade cicustom nameserver searchdomain ipconfig0 net0 scsi0";

fn is_among(key: &str, names: &str) -> bool {
    names.split(' ').any(|name| match name.split_once('/') {
        Some((stem, count)) => count
            .parse()
            .is_ok_and(|count| index_of(key, stem, count).is_some()),
        None => name == key,
    })
}

/// Judges a key that nothing has translated.
pub fn judge(setting: &Setting, report: &mut ImportReport) {
    let (key, value) = (&*setting.key, &*setting.value);
    if let Some((_, reason)) = DROPPED.iter().find(|(names, _)| is_among(key, names)) {
        return report.dropped(setting, *reason);
    }
    if let Some((_, cause, remedy)) = BLOCKING.iter().find(|(names, ..)| is_among(key, names)) {
        return report.block_or_drop(setting, *cause, remedy);
    }
    match key {
        "efidisk0" => report.dropped_with_warning(
            setting,
            "UEFI boot entries and Secure Boot keys do not move, so the firmware starts the fallback loader",
            r"check that the guest has \EFI\BOOT\BOOTX64.EFI (BOOTAA64.EFI on aarch64)",
        ),
        "template" => match report.valid(setting, boolean(value)) {
            Some(true) => report.block(
                setting,
                "this is a template, and running it would damage its linked clones",
                "make a full clone in Proxmox, and import that",
            ),
            Some(false) => report.dropped(setting, "the guest is no template"),
            None => {}
        },
        "serial0" if value == "socket" => report.translated(setting, "the console socket, for `ch-odorobo console`"),
        _ if is_among(key, "serial/4") && value == "socket" => report.dropped(setting, "the VMM has one serial port"),
        _ if is_among(key, "usb/14") && is_spice(value) => report.dropped(setting, "there is no SPICE to redirect USB"),
        _ if is_among(key, "serial/4 usb/14") => {
            report.block_or_drop(setting, "passes a device of the node through", "remove the device in Proxmox");
        }
        _ => {
            let known = DROPPED.iter().map(|(names, _)| *names).chain([TRANSLATED]).flat_map(str::split_whitespace);
            let near = closest(key, known.filter(|name| !name.contains('/')));
            let remedy = near.map_or("correct it".into(), |near| format!("write `{near}` if you meant that"));
            report.block_or_drop(setting, "this key is unknown, and so is its effect", remedy);
        }
    }
}

fn is_spice(value: &str) -> bool {
    let host = Properties::parse(value, Some("host"))
        .ok()
        .and_then(|mut options| options.take("host"));
    host.is_some_and(|host| host.eq_ignore_ascii_case("spice"))
}

/// Reports all that is not a key of the main section, but for `[special:cloudinit]`.
pub fn judge_the_rest(config: &Config, report: &mut ImportReport) {
    for bad in &config.bad_lines {
        report.block(Subject::new("", Some(bad.line)), bad.cause, bad.fix);
    }
    for (key, line) in &config.replaced {
        let subject = Subject::new(key, Some(*line));
        report.dropped_with_warning(
            subject,
            "a later line sets this key again, and wins",
            "keep one of the two",
        );
    }
    for setting in config.pending.values() {
        let keys = if setting.key == "delete" {
            list(&setting.value).collect()
        } else {
            vec![&*setting.key]
        };
        for key in keys {
            report.dropped_with_warning(
                Subject::new(format!("[PENDING] {key}"), Some(setting.line)),
                "the guest has never run with this edit",
                "to include it, start the guest once more in Proxmox, and import it again",
            );
        }
    }
    for (name, line) in &config.other_sections {
        let subject = Subject::new(format!("[{name}]"), Some(*line));
        let is_snapshot = name.len() > 1
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if is_snapshot {
            report.dropped(subject, "a snapshot; only the guest's present state moves");
        } else if name == "special:fleecing" {
            report.dropped(subject, "Proxmox's own bookkeeping");
        } else {
            report.dropped_with_warning(
                subject,
                "an unknown section, which Proxmox skips too",
                "check its header",
            );
        }
    }
}

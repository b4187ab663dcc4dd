//! Reports on the keys of the main section that have no entry yet.

use odorobo_model::text::closest;

use super::tables::{BLOCKING, DROPPED, KeyPattern, OTHER_KNOWN_KEYS};
use crate::config::{Properties, Section, Setting, parse_boolean};
use crate::report::ImportReport;

const SERIAL_PORTS: KeyPattern = KeyPattern::Numbered("serial", 4);
const USB_DEVICES: KeyPattern = KeyPattern::Numbered("usb", 14);

/// Gives an entry to each key that has none. A key that is not known becomes a blocker.
pub fn report_keys(keys: &Section, report: &mut ImportReport) {
    for setting in keys.values() {
        if !report.has_entry_for(setting) {
            report_key(setting, report);
        }
    }
}

fn report_key(setting: &Setting, report: &mut ImportReport) {
    let key = setting.key.as_str();
    if let Some(group) = DROPPED.iter().find(|group| is_among(key, group.keys)) {
        report.dropped(setting, group.reason);
    } else if let Some(group) = BLOCKING.iter().find(|group| is_among(key, group.keys)) {
        report.block_droppable(setting, group.cause, group.fix);
    } else if key == "efidisk0" {
        report.dropped_with_warning(
            setting,
            "UEFI boot entries and Secure Boot keys do not move, so the firmware starts the \
             fallback loader",
            r"check that the guest has \EFI\BOOT\BOOTX64.EFI (BOOTAA64.EFI on aarch64)",
        );
    } else if key == "template" {
        report_template(setting, report);
    } else if SERIAL_PORTS.matches(key) {
        report_serial_port(setting, report);
    } else if USB_DEVICES.matches(key) {
        report_usb_device(setting, report);
    } else {
        block_unknown_key(setting, report);
    }
}

fn is_among(key: &str, patterns: &[KeyPattern]) -> bool {
    patterns.iter().any(|pattern| pattern.matches(key))
}

fn report_template(setting: &Setting, report: &mut ImportReport) {
    match parse_boolean(&setting.value) {
        Ok(true) => report.block(
            setting,
            "this is a template, and running it would damage its linked clones",
            "make a full clone in Proxmox, and import that",
        ),
        Ok(false) => report.dropped(setting, "the guest is no template"),
        Err(cause) => report.block_invalid(setting, &cause),
    }
}

fn report_serial_port(setting: &Setting, report: &mut ImportReport) {
    if setting.value != "socket" {
        block_passthrough(setting, report);
    } else if setting.key == "serial0" {
        report.translated(setting, "the console socket, for `ch-odorobo console`");
    } else {
        report.dropped(setting, "the VMM has one serial port");
    }
}

fn report_usb_device(setting: &Setting, report: &mut ImportReport) {
    if let Ok(mut options) = Properties::parse(&setting.value, Some("host"))
        && let Some(host) = options.take("host")
        && host.eq_ignore_ascii_case("spice")
    {
        report.dropped(setting, "there is no SPICE to redirect USB");
    } else {
        block_passthrough(setting, report);
    }
}

fn block_passthrough(setting: &Setting, report: &mut ImportReport) {
    report.block_droppable(
        setting,
        "passes a device of the node through",
        "remove the device in Proxmox",
    );
}

fn block_unknown_key(setting: &Setting, report: &mut ImportReport) {
    let fix = match closest(&setting.key, keys_to_suggest()) {
        Some(known_key) => format!("write `{known_key}` if you meant that"),
        None => "correct it".to_owned(),
    };
    report.block_droppable(setting, "this key is unknown, and so is its effect", &fix);
}

fn keys_to_suggest() -> Vec<&'static str> {
    let mut names = Vec::new();
    for group in DROPPED {
        for pattern in group.keys {
            if let KeyPattern::Named(name) = pattern {
                names.push(*name);
            }
        }
    }
    names.extend(OTHER_KNOWN_KEYS);
    names
}

//! Translates the keys `net0` to `net31` into the manifest's `networks`.

use std::ops::RangeInclusive;

use odorobo_model::values::{InterfaceName, Mac};

use crate::config::{Properties, Section, Setting, key_index, parse_integer};
use crate::report::{ImportReport, Subject};

/// The most NICs that a Proxmox guest can have.
pub const MAX_NICS: u32 = 32;

const VLAN_TAGS: RangeInclusive<u32> = 1..=4094;
const MTUS: RangeInclusive<u32> = 576..=65520;
/// The value of `mtu` that stands for the bridge's MTU, which is also the manifest's default.
const MTU_OF_BRIDGE: &str = "1";

const MODELS: [&str; 14] = [
    "virtio",
    "e1000",
    "e1000e",
    "e1000-82540em",
    "e1000-82544gc",
    "e1000-82545em",
    "i82551",
    "i82557b",
    "i82559er",
    "ne2k_isa",
    "ne2k_pci",
    "pcnet",
    "rtl8139",
    "vmxnet3",
];

/// One item of the manifest's `networks`.
pub struct Nic {
    /// Its MAC address, if the config has one.
    pub mac: Option<Mac>,
    /// The host's bridge that it joins.
    pub bridge: InterfaceName,
    /// Its VLAN on that bridge.
    pub vlan: Option<u32>,
    /// Its MTU, unless that is the bridge's.
    pub mtu: Option<u32>,
}

/// The `netN` settings with their numbers, in the order of their keys: `net10` precedes `net2`.
pub fn numbered_settings(keys: &Section) -> Vec<(u32, &Setting)> {
    let mut settings = Vec::new();
    for setting in keys.values() {
        if let Some(index) = key_index(&setting.key, "net", MAX_NICS) {
            settings.push((index, setting));
        }
    }
    settings
}

/// The MAC address in a `netN` setting, if it has a valid one.
pub fn mac_address(setting: &Setting) -> Option<Mac> {
    let mut options = Properties::parse(&setting.value, Some("model")).ok()?;
    let (_, mac) = take_model_and_mac(&mut options);
    parse_mac(mac?).ok()
}

/// Reports on each NIC, and returns those that can be translated, in the order of their numbers.
pub fn translate(keys: &Section, report: &mut ImportReport) -> Vec<Nic> {
    let mut settings = numbered_settings(keys);
    settings.sort_by_key(|(index, _)| *index);
    let mut nics = Vec::new();
    for (_, setting) in settings {
        match translate_nic(setting, &nics, report) {
            Ok(Some(nic)) => nics.push(nic),
            Ok(None) => {}
            Err(cause) => report.block_invalid(setting, &cause),
        }
    }
    nics
}

/// Returns `None` if it has reported a blocker itself. An error says why the value is not valid.
fn translate_nic(
    setting: &Setting,
    earlier_nics: &[Nic],
    report: &mut ImportReport,
) -> Result<Option<Nic>, String> {
    let mut options = Properties::parse(&setting.value, Some("model"))?;
    let (model, mac) = take_model_and_mac(&mut options);
    let mac = mac.map(parse_mac).transpose()?;
    let model = match model {
        Some(model) if MODELS.contains(&model) => model,
        _ => return Err("names no known model".into()),
    };
    if mac.is_some() && earlier_nics.iter().any(|nic| nic.mac == mac) {
        return Err("has the MAC address of an earlier NIC".into());
    }
    let bridge = options.take_parsed("bridge", parse_bridge)?;
    let vlan = options.take_parsed("tag", |text| parse_integer(text, VLAN_TAGS))?;
    let mtu = options.take_parsed("mtu", parse_mtu)?.flatten();
    report_other_options(setting, options, report)?;

    let Some(bridge) = bridge else {
        report.block_droppable(
            setting,
            "has no bridge, and uses QEMU's own NAT",
            "give it a bridge",
        );
        return Ok(None);
    };
    report.translated(setting, &format!("networks: a NIC on {bridge}"));
    let nic = Nic {
        mac,
        bridge,
        vlan,
        mtu,
    };
    warn_of_changes(setting, model, &nic, report);
    Ok(Some(nic))
}

/// Takes the model and the MAC address, written as `MODEL=MAC` or as `model=MODEL,macaddr=MAC`.
fn take_model_and_mac<'a>(options: &mut Properties<'a>) -> (Option<&'a str>, Option<&'a str>) {
    for model in MODELS {
        if let Some(mac) = options.take(model) {
            return (Some(model), Some(mac));
        }
    }
    (options.take("model"), options.take("macaddr"))
}

fn parse_mac(text: &str) -> Result<Mac, String> {
    text.parse()
        .map_err(|_| "its MAC address is not six pairs of digits, or not unicast".into())
}

fn parse_bridge(text: &str) -> Result<InterfaceName, String> {
    text.parse()
        .map_err(|_| "is not an interface's name".into())
}

/// Returns `None` for the value that stands for the bridge's MTU.
fn parse_mtu(text: &str) -> Result<Option<u32>, String> {
    if text == MTU_OF_BRIDGE {
        return Ok(None);
    }
    parse_integer(text, MTUS).map(Some)
}

/// Reports on the options that a manifest has no place for.
fn report_other_options(
    setting: &Setting,
    mut options: Properties<'_>,
    report: &mut ImportReport,
) -> Result<(), String> {
    if options.take_flag("firewall")? {
        report.dropped_with_warning(
            Subject::option(setting, "firewall"),
            "THE GUEST WILL BE UNFILTERED: Proxmox's firewall rules are not in this file, and do \
             not move",
            "rebuild the rules of /etc/pve/firewall on the new host or in the guest, before the \
             first start",
        );
    }
    if options.take_flag("link_down")? {
        report.block_droppable(
            Subject::option(setting, "link_down"),
            "the NIC is unplugged, and would be connected",
            "remove the NIC",
        );
    }
    for name in options.remaining() {
        let subject = Subject::option(setting, name);
        match name {
            "queues" | "host-tunnel" => report.dropped(subject, "the VMM's default applies"),
            "rate" => report.dropped(subject, "the NIC's speed is not limited"),
            "trunks" => report.block_droppable(
                subject,
                "a NIC in a manifest has one VLAN",
                "give each VLAN its own NIC",
            ),
            _ => report.block_unknown_option(subject),
        }
    }
    Ok(())
}

/// Warns of each way in which the translated NIC differs from the one in Proxmox.
fn warn_of_changes(setting: &Setting, model: &str, nic: &Nic, report: &mut ImportReport) {
    if model != "virtio" {
        report.warn(
            setting,
            &format!("the {model} NIC becomes a virtio one, and its name in the guest may change"),
            "check that the guest has virtio_net, and finds the NIC by its MAC address",
        );
    }
    if nic.mac.is_none() {
        report.warn(
            setting,
            "has no MAC address, so it gets a new one",
            "write the one that the guest has",
        );
    }
    if nic.vlan.is_some() {
        report.warn(
            Subject::option(setting, "tag"),
            "the VLAN is set on the bridge's port",
            &format!("make {} VLAN-aware on the new host", nic.bridge),
        );
    }
}

/// Warns of each NIC whose number is not in `named_by_cloud_init`. The guest names it after its slot.
pub fn warn_of_new_names(keys: &Section, named_by_cloud_init: &[u32], report: &mut ImportReport) {
    for (index, setting) in numbered_settings(keys) {
        if !named_by_cloud_init.contains(&index) {
            report.warn(
                setting,
                "the NIC's name in the guest changes, since cloud-init does not name it and it moves \
                 to another PCI slot; settings for a name such as `ens18` then no longer apply",
                "before the move, make the guest's network settings find the NIC by its MAC address",
            );
        }
    }
}

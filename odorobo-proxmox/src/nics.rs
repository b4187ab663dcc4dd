//! Translates `netN` into `networks`.

use odorobo_model::values::{InterfaceName, Mac};

use super::config::{Properties, Section, Setting, index_of, integer};
use super::report::{ImportReport, Subject};

const MODELS: &str = "virtio e1000 e1000e e1000-82540em e1000-82544gc e1000-82545em i82551 i82557b i82559er \
    ne2k_isa ne2k_pci pcnet rtl8139 vmxnet3";

pub struct Nic {
    pub mac: Option<Mac>,
    pub bridge: InterfaceName,
    pub vlan: Option<u32>,
    pub mtu: Option<u32>,
}

/// The NICs with their numbers, ordered as text: net10 before net2.
pub fn settings(keys: &Section) -> impl Iterator<Item = (u32, &Setting)> {
    keys.values()
        .filter_map(|setting| Some((index_of(&setting.key, "net", 32)?, setting)))
}

pub fn translate(keys: &Section, report: &mut ImportReport) -> Vec<Nic> {
    let mut settings: Vec<_> = settings(keys).collect();
    settings.sort_by_key(|(index, _)| *index);
    let mut nics = Vec::new();
    for (_, setting) in settings {
        let nic = nic(setting, &nics, report);
        nics.extend(report.valid(setting, nic).flatten());
    }
    nics
}

pub fn mac_of(setting: &Setting) -> Result<Option<Mac>, String> {
    Ok(model_and_mac(&mut Properties::parse(&setting.value, Some("model"))?)?.1)
}

fn model_and_mac<'a>(
    options: &mut Properties<'a>,
) -> Result<(Option<&'a str>, Option<Mac>), String> {
    let short = MODELS
        .split(' ')
        .find_map(|model| Some((Some(model), Some(options.take(model)?))));
    let (model, mac) = short.unwrap_or_else(|| (options.take("model"), options.take("macaddr")));
    let mac = mac.map(|mac| {
        mac.parse()
            .map_err(|_| "its MAC address is not six pairs of digits, or not unicast")
    });
    Ok((model, mac.transpose()?))
}

fn nic(
    setting: &Setting,
    earlier: &[Nic],
    report: &mut ImportReport,
) -> Result<Option<Nic>, String> {
    let mut options = Properties::parse(&setting.value, Some("model"))?;
    let (model, mac) = model_and_mac(&mut options)?;
    let model = model
        .filter(|model| MODELS.split(' ').any(|known| known == *model))
        .ok_or("names no known model")?;
    if mac.is_some() && earlier.iter().any(|nic| nic.mac == mac) {
        return Err("has the MAC address of an earlier NIC".into());
    }
    let bridge = options.read("bridge", |name| {
        name.parse()
            .map_err(|_| "is not an interface's name".into())
    })?;
    let vlan = options.read("tag", |tag| integer(tag, 1..=4094))?;
    // 1 stands for the bridge's MTU, which is the manifest's default.
    let mtu = options.read("mtu", |mtu| {
        if mtu == "1" {
            Ok(None)
        } else {
            integer(mtu, 576..=65520).map(Some)
        }
    })?;
    judge_options(setting, options, report)?;
    let Some(bridge): Option<InterfaceName> = bridge else {
        report.block_or_drop(
            setting,
            "has no bridge, and uses QEMU's own NAT",
            "give it a bridge",
        );
        return Ok(None);
    };

    report.translated(setting, format!("networks: a NIC on {bridge}"));
    if model != "virtio" {
        let cause =
            format!("the {model} NIC becomes a virtio one, and its name in the guest may change");
        report.warn(
            setting,
            cause,
            "check that the guest has virtio_net, and finds the NIC by its MAC address",
        );
    }
    if mac.is_none() {
        report.warn(
            setting,
            "has no MAC address, so it gets a new one",
            "write the one that the guest has",
        );
    }
    if vlan.is_some() {
        let fix = format!("make {bridge} VLAN-aware on the new host");
        report.warn(
            Subject::option(setting, "tag"),
            "the VLAN is set on the bridge's port",
            fix,
        );
    }
    Ok(Some(Nic {
        mac,
        bridge,
        vlan,
        mtu: mtu.flatten(),
    }))
}

fn judge_options(
    setting: &Setting,
    mut options: Properties<'_>,
    report: &mut ImportReport,
) -> Result<(), String> {
    let option = |name| Subject::option(setting, name);
    if options.flag("firewall")? {
        report.dropped_with_warning(
            option("firewall"),
            "THE GUEST WILL BE UNFILTERED: Proxmox's firewall rules are not in this file, and do not move",
            "rebuild the rules of /etc/pve/firewall on the new host or in the guest, before the first start",
        );
    }
    if options.flag("link_down")? {
        report.block_or_drop(
            option("link_down"),
            "the NIC is unplugged, and would be connected",
            "remove the NIC",
        );
    }
    for name in options.rest() {
        match name {
            "queues" | "host-tunnel" => report.dropped(option(name), "the VMM's default applies"),
            "rate" => report.dropped(option(name), "the NIC's speed is not limited"),
            "trunks" => {
                report.block_or_drop(
                    option(name),
                    "a NIC in a manifest has one VLAN",
                    "give each VLAN its own NIC",
                );
            }
            _ => report.block_or_drop(
                option(name),
                "this option is unknown, and so is its effect",
                "correct it",
            ),
        }
    }
    Ok(())
}

//! Checks network-config: its version, and that it speaks of NICs that the VM has.

use super::{Report, START};
use crate::manifest::Desired;
use crate::values::Mac;
use crate::yaml::{Dialect, Node};

pub fn check(report: &mut Report<'_>, desired: &Desired) {
    let Some(root) = report.parse_plain(Dialect::Guest) else {
        return;
    };
    let config = root.get("network").unwrap_or(&root);
    if config.get("config").and_then(Node::text) == Some("disabled") {
        return;
    }
    let fix = "write `version: 2` (or 1), without quotes";
    let Some(version) = config.get("version") else {
        return report.refuse(START, "has no `version`", fix);
    };
    let macs: Vec<_> = match (version.plain(), config.get("config").and_then(Node::items)) {
        (Some("1"), Some(devices)) => {
            let physical = devices
                .iter()
                .filter(|device| device.get("type").and_then(Node::text) == Some("physical"));
            physical
                .filter_map(|device| device.get("mac_address"))
                .collect()
        }
        (Some("1"), None) => {
            return report.refuse(
                version.at,
                "version 1 needs a `config` list",
                "add one, or use version 2",
            );
        }
        (Some("2"), _) => {
            let devices = config
                .get("ethernets")
                .and_then(Node::entries)
                .unwrap_or_default();
            devices
                .iter()
                .filter_map(|(_, device)| device.get("match")?.get("macaddress"))
                .collect()
        }
        _ => return report.refuse(version.at, "cloud-init cannot use this version", fix),
    };

    let own: Vec<_> = desired
        .networks
        .iter()
        .filter_map(|nic| nic.mac_address)
        .collect();
    let in_stock_flags = |mac: Mac| {
        desired
            .vmm_args
            .iter()
            .any(|word| word.to_lowercase().contains(&mac.to_string()))
    };
    for node in macs {
        let text = node.text().unwrap_or_default();
        if !text
            .parse()
            .is_ok_and(|mac| own.contains(&mac) || in_stock_flags(mac))
        {
            let own: Vec<_> = own.iter().map(Mac::to_string).collect();
            let fix = if own.is_empty() {
                "add it to `networks`".into()
            } else {
                format!("the VM has {}", own.join(", "))
            };
            report.warn(node.at, "no NIC in the manifest has this MAC address", &fix);
        } else if text.contains(|c: char| c.is_ascii_uppercase() || c == '-') {
            report.warn(
                node.at,
                "cloud-init matches MAC addresses in lower case, with colons",
                "write it so",
            );
        }
    }
}

//! Checks network-config: its version, and that it speaks of NICs that the VM has.

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml::parse_refusing_templates;
use crate::manifest::Desired;
use crate::values::Mac;
use crate::yaml::{Dialect, Node};

const FIX_VERSION: &str = "write `version: 2` (or 1), without quotes";

pub fn check(bytes: &[u8], desired: &Desired, findings: &mut PartFindings<'_>) {
    let Some(root) = parse_refusing_templates(bytes, Dialect::Guest, findings) else {
        return;
    };
    // cloud-init takes the settings with or without a `network` key around them.
    let settings = root.get("network").unwrap_or(&root);
    if settings.get("config").and_then(Node::text) == Some("disabled") {
        return;
    }
    let Some(version) = settings.get("version") else {
        findings.error(PAYLOAD_START, "has no `version`", FIX_VERSION);
        return;
    };
    let macs = match version.plain() {
        Some("1") => {
            let Some(devices) = settings.get("config").and_then(Node::items) else {
                findings.error(
                    version.at,
                    "version 1 needs a `config` list",
                    "add one, or use version 2",
                );
                return;
            };
            macs_in_version_1(devices)
        }
        Some("2") => macs_in_version_2(settings),
        _ => {
            let cause = "cloud-init cannot use this version";
            findings.error(version.at, cause, FIX_VERSION);
            return;
        }
    };
    check_macs(&macs, desired, findings);
}

fn macs_in_version_1(devices: &[Node]) -> Vec<&Node> {
    let mut macs = Vec::new();
    for device in devices {
        let is_physical = device.get("type").and_then(Node::text) == Some("physical");
        if is_physical && let Some(mac) = device.get("mac_address") {
            macs.push(mac);
        }
    }
    macs
}

fn macs_in_version_2(settings: &Node) -> Vec<&Node> {
    let devices = settings.get("ethernets").and_then(Node::entries);
    let mut macs = Vec::new();
    for (_name, device) in devices.unwrap_or_default() {
        if let Some(matcher) = device.get("match")
            && let Some(mac) = matcher.get("macaddress")
        {
            macs.push(mac);
        }
    }
    macs
}

/// Warns of each MAC address that would match none of the guest's NICs.
fn check_macs(nodes: &[&Node], desired: &Desired, findings: &mut PartFindings<'_>) {
    let nics = &desired.networks;
    let vm_macs: Vec<Mac> = nics.iter().filter_map(|nic| nic.mac_address).collect();
    for node in nodes {
        let text = node.text().unwrap_or_default();
        let vm_has_it = match text.parse() {
            Ok(mac) => vm_macs.contains(&mac) || is_in_vmm_args(mac, desired),
            Err(_) => false,
        };
        if !vm_has_it {
            findings.warning(
                node.at,
                "no NIC in the manifest has this MAC address",
                &fix_for_unknown_mac(&vm_macs),
            );
        } else if text.contains(|c: char| c.is_ascii_uppercase() || c == '-') {
            findings.warning(
                node.at,
                "cloud-init matches MAC addresses in lower case, with colons",
                "write it so",
            );
        }
    }
}

fn is_in_vmm_args(mac: Mac, desired: &Desired) -> bool {
    let mac = mac.to_string();
    let words = &desired.vmm_args;
    words.iter().any(|word| word.to_lowercase().contains(&mac))
}

fn fix_for_unknown_mac(vm_macs: &[Mac]) -> String {
    if vm_macs.is_empty() {
        return "add it to `networks`".into();
    }
    let macs: Vec<String> = vm_macs.iter().map(Mac::to_string).collect();
    format!("the VM has {}", macs.join(", "))
}

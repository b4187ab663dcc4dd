//! Checks network-config: its version, and that it speaks of NICs that the VM has.

use std::collections::HashSet;

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml::parse_refusing_templates;
use crate::manifest::Desired;
use crate::values::Mac;
use crate::yaml::{Dialect, Node};

const FIX_VERSION: &str = "write `version: 2` (or 1), without quotes";

/// How many of the VM's MAC addresses a message lists.
const MAX_LISTED_MACS: usize = 32;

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
    let manifest_macs: Vec<Mac> = nics.iter().filter_map(|nic| nic.mac_address).collect();
    let fix_for_unknown = fix_for_unknown_mac(&manifest_macs);
    let mut vm_macs = macs_in_vmm_args(desired);
    vm_macs.extend(manifest_macs);

    for node in nodes {
        let text = node.text().unwrap_or_default();
        if !text.parse().is_ok_and(|mac| vm_macs.contains(&mac)) {
            findings.warning(
                node.at,
                "no NIC in the manifest has this MAC address",
                &fix_for_unknown,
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

fn macs_in_vmm_args(desired: &Desired) -> HashSet<Mac> {
    let is_separator = |c: char| !c.is_ascii_hexdigit() && c != ':';
    let words = desired.vmm_args.iter();
    let pieces = words.flat_map(|word| word.split(is_separator));
    pieces.filter_map(|piece| piece.parse().ok()).collect()
}

fn fix_for_unknown_mac(vm_macs: &[Mac]) -> String {
    if vm_macs.is_empty() {
        return "add it to `networks`".into();
    }
    let listed = vm_macs.iter().take(MAX_LISTED_MACS);
    let macs: Vec<String> = listed.map(Mac::to_string).collect();
    let mut fix = format!("the VM has {}", macs.join(", "));
    if vm_macs.len() > MAX_LISTED_MACS {
        fix.push_str(", and more");
    }
    fix
}

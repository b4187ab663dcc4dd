//! Manifests with one of each thing that can be changed live, and ways to look at a VM that do not
//! rely on `apply`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rig::{Cmd, Host};

pub const BRIDGES: &str = "link add name br0 up type bridge\nlink add name br1 up type bridge";

pub const MIB: u64 = 1 << 20;

pub const SMALL: &str = "\
compute: {vcpus: 1, max_vcpus: 4, memory_bytes: 128MiB, max_memory_bytes: 1GiB}
storage: [{id: root, uri: root, size: 1MiB}, {id: old, uri: old, size: 1MiB}]
networks: [{id: lan, tap: lan, bridge: br0}, {id: gone, tap: gone, bridge: br0}]
cloud_init: {}";

/// `SMALL` with one live edit of each kind.
pub const LARGE: &str = "\
compute: {vcpus: 3, max_vcpus: 4, memory_bytes: 256MiB, max_memory_bytes: 1GiB}
storage: [{id: root, uri: root, size: 2MiB}, {id: new, uri: new, size: 1MiB}]
networks: [{id: lan, tap: lan, bridge: br1}, {id: wan, tap: wan, bridge: br0}]
cloud_init: {}";

/// Each edit between `SMALL` and `LARGE`, as the start of the text that `apply` has for it, and
/// whether the VM really has it now.
pub fn edits_made(host: &Host) -> [(&'static str, bool); 8] {
    let info = host.vm_info("vm");
    let slots = slots_of(host);
    let taps = taps();
    let bridge_of = |tap: &str| taps.get(tap).map(String::as_str);
    [
        ("vCPUs: ", info["config"]["cpus"]["boot_vcpus"] == 3),
        ("bytes: ", info["memory_actual_size"] == 256 * MIB),
        ("root: bytes", size_of(host, "root") == 2 * MIB),
        ("new added", slots.contains_key("new")),
        ("old removed", !slots.contains_key("old")),
        ("lan: bridge", bridge_of("lan") == Some("br1")),
        (
            "wan added",
            slots.contains_key("wan") && bridge_of("wan") == Some("br0"),
        ),
        ("gone removed", !slots.contains_key("gone")),
    ]
}

/// The PCI slot of each device on the first segment, by its id.
pub fn slots_of(host: &Host) -> BTreeMap<String, u8> {
    let mut slots = BTreeMap::new();
    for (name, node) in host.vm_info("vm")["device_tree"].as_object().unwrap() {
        if let Some(address) = node["pci_bdf"].as_str()
            && let Some(rest) = address.strip_prefix("0000:00:")
        {
            let slot = u8::from_str_radix(&rest[..2], 16).unwrap();
            slots.insert(name.replace("_virtio-pci-", ""), slot);
        }
    }
    slots
}

/// The bridge of each tap. One on no bridge has `-`.
pub fn taps() -> BTreeMap<String, String> {
    let links = Cmd::new("ip").words("-json link show type tun").json();
    let mut taps = BTreeMap::new();
    for link in links.as_array().unwrap() {
        if let Some(name) = link["ifname"].as_str() {
            taps.insert(
                name.to_owned(),
                link["master"].as_str().unwrap_or("-").to_owned(),
            );
        }
    }
    taps
}

pub fn size_of(host: &Host, file: &str) -> u64 {
    host.path(file).metadata().unwrap().len()
}

/// Runs `apply --json`, and returns its edits.
#[track_caller]
pub fn edits(host: &Host, flags: &str, code: i32) -> Vec<Value> {
    let output = host.cli("apply vm --json").words(flags).exits(code);
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    outcome["edits"].as_array().unwrap().clone()
}

/// The edits that are in this state, each as its class and its change: `live vCPUs: 1 -> 3`.
pub fn in_state(edits: &[Value], state: &str) -> Vec<String> {
    let mut chosen = Vec::new();
    for edit in edits {
        if edit["state"] == state {
            let class = edit["class"].as_str().unwrap();
            let change = edit["change"].as_str().unwrap();
            chosen.push(format!("{class} {change}"));
        }
    }
    chosen
}

//! A folder `fleet` whose VMs extend one fragment, and ways to look at them.

use std::path::PathBuf;

use serde_json::Value;

use crate::cli::inspect::listed_vms;
use crate::rig::Host;

pub const SHARED: &str = "fleet/shared/base.yaml";

/// Writes the fragment, with `lines` in its `desired`, and a manifest for each name.
pub fn write_fleet(host: &Host, lines: &str, names: &[&str]) {
    let mut text =
        "desired:\n  compute: {vcpus: 1, max_vcpus: 4, memory_bytes: 64MiB}\n".to_owned();
    text.push_str("  boot: {kernel: ../../tiny.elf}\n");
    for line in lines.lines() {
        text.push_str(&format!("  {line}\n"));
    }
    host.write(SHARED, text);
    for name in names {
        write_vm(host, name, "");
    }
}

/// Writes `fleet/NAME.yaml`, with `lines` in its `desired`.
pub fn write_vm(host: &Host, name: &str, lines: &str) {
    let mut text = format!(
        "api_version: 1\nextends: shared/base.yaml\ndesired:\n  metadata:\n    name: {name}\n"
    );
    for line in lines.lines() {
        text.push_str(&format!("  {line}\n"));
    }
    host.write(&format!("fleet/{name}.yaml"), text);
}

/// Each VM with its status, such as "a running, b stopped".
pub fn statuses(host: &Host) -> String {
    let describe = |vm: &Value| {
        let name = vm["desired"]["metadata"]["name"].as_str().unwrap_or("?");
        format!("{name} {}", vm["observed"]["status"].as_str().unwrap())
    };
    let vms: Vec<_> = listed_vms(host).iter().map(describe).collect();
    vms.join(", ")
}

/// The path of a VM's disk.
pub fn disk_of(host: &Host, vm: &str, index: usize) -> PathBuf {
    let uri = host
        .cli(&format!("info {vm} --field desired.storage.{index}.uri"))
        .ok();
    uri.trim_end().trim_start_matches("file://").into()
}

//! The stock VMM's `vm.info` agrees with the replies in `fixtures/vm-info/`, which tests without a
//! VMM can read.
//!
//! A case is a manifest `NAME.yaml`, the stock flags of its command line in `NAME.flags` if it has
//! any, and the reply `NAME.json`. In a reply, the manifest's folder is `/vms` and the runtime
//! folder is `/run/odorobo`.

use std::fs;

use serde_json::Value;

use crate::cli::set_up::ONE_BRIDGE;
use crate::rig::{Host, Test, fixtures, is_recording, namespaces};

pub fn tests() -> Vec<Test> {
    tests![
        [Vmm]
        vm_info_is_as_recorded,
        vm_info_of_a_paused_vm_is_as_recorded;
        [Vmm, Root] vm_info_with_taps_is_as_recorded;
    ]
}

const DISK_SIZE: usize = 1 << 20;

fn vm_info_is_as_recorded() {
    for name in [
        "minimal",
        "seed-and-vsock",
        "disks",
        "stock-flags",
        "landlock",
        "created",
        "hvc0",
    ] {
        let host = start(name);
        record_or_compare(&host, name);
    }
}

fn vm_info_of_a_paused_vm_is_as_recorded() {
    let host = start("paused");
    host.remote("paused", "pause").ok();
    record_or_compare(&host, "paused");
}

fn vm_info_with_taps_is_as_recorded() {
    namespaces::enter_network(ONE_BRIDGE);
    let host = start("nics");
    record_or_compare(&host, "nics");
}

/// Starts the case's VM on a new host, which stops it when dropped.
fn start(name: &str) -> Host {
    let host = Host::stock();
    for disk in ["root.raw", "data.raw", "base.raw", "extra.raw"] {
        host.write(disk, vec![0; DISK_SIZE]);
    }
    let case = fixtures().join("vm-info").join(name);
    host.write("vm.yaml", fs::read(case.with_extension("yaml")).unwrap());
    let mut run = host.cli("run --detach vm.yaml --");
    let flags_file = case.with_extension("flags");
    if flags_file.exists() {
        run = run.words(&fs::read_to_string(flags_file).unwrap());
    }
    run.ok();
    host
}

fn record_or_compare(host: &Host, name: &str) {
    let reply = host.remote(name, "info").ok();
    let reply = reply.replace(host.work().to_str().unwrap(), "/vms");
    let reply = reply.replace(host.runtime().to_str().unwrap(), "/run/odorobo");
    let reply: Value = serde_json::from_str(&reply).unwrap();

    let path = fixtures().join("vm-info").join(name).with_extension("json");
    if is_recording() {
        fs::write(path, format!("{reply:#}\n")).unwrap();
        return;
    }
    let recorded = repeatable_part(serde_json::from_slice(&fs::read(path).unwrap()).unwrap());
    let actual = repeatable_part(reply);
    assert!(
        actual == recorded,
        "{name}.json has:\n{recorded:#}\nThe VMM now replies:\n{actual:#}"
    );
}

/// Blanks what differs from one run or machine to the next.
fn repeatable_part(mut reply: Value) -> Value {
    // The addresses of devices depend on how many address bits the host's CPU has.
    if let Some(devices) = reply["device_tree"].as_object_mut() {
        for device in devices.values_mut() {
            device["resources"] = Value::Null;
        }
    }
    // The host's end of a tap has a random address.
    if let Some(nics) = reply["config"]["net"].as_array_mut() {
        for nic in nics {
            nic["host_mac"] = Value::Null;
        }
    }
    reply
}

//! A NIC keeps its PCI slot, whatever comes and goes around it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::look::{BRIDGES, slots_of};
use crate::cli::inspect::record_path;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Random, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        nics_keep_their_slots_and_a_start_puts_disks_in_order,
        a_vm_of_an_earlier_release_keeps_its_slots,
        a_nic_is_known_by_its_mac_address_or_else_by_its_id,
        a_stock_flag_that_takes_a_slot_is_warned_of,
    ]
}

const ROUNDS: usize = 60;

/// Adds one of five ids at some place in the list, or removes it if it is there.
fn toggle(ids: &mut Vec<String>, prefix: &str, random: &mut Random) {
    let id = format!("{prefix}{}", random.below(5));
    if let Some(index) = ids.iter().position(|other| *other == id) {
        ids.remove(index);
    } else {
        ids.insert(random.below(ids.len() + 1), id);
    }
}

fn write_manifest(host: &Host, disks: &[String], nics: &[String]) {
    let disks: String = disks
        .iter()
        .map(|id| format!(", {{id: {id}, uri: {id}, size: 1MiB}}"))
        .collect();
    let nics: Vec<_> = nics
        .iter()
        .map(|id| format!("{{id: {id}, bridge: br0}}"))
        .collect();
    let storage = format!("storage: [{{id: root, uri: root, size: 1MiB}}{disks}]");
    host.manifest(
        "vm",
        &format!(
            "{storage}\nnetworks: [{}]\ncloud_init: {{}}",
            nics.join(", ")
        ),
    );
}

fn nics_keep_their_slots_and_a_start_puts_disks_in_order() {
    enter_network(BRIDGES);
    let host = Host::idle();
    let mut random = Random::new(17);
    let mut disks = Vec::new();
    let mut nics = vec!["first".to_owned()];
    write_manifest(&host, &disks, &nics);
    host.cli("run --detach vm.yaml").ok();

    let mut before = slots_of(&host);
    for round in 0..ROUNDS {
        toggle(&mut disks, "disk", &mut random);
        toggle(&mut nics, "nic", &mut random);
        write_manifest(&host, &disks, &nics);
        let restarts = random.below(4) == 0;
        if restarts {
            host.cli("restart vm").ok();
        } else {
            host.cli("apply vm --live --unplug").ok();
        }
        if random.below(2) == 0 {
            host.order("vm", "vm.reboot");
        }

        let now = slots_of(&host);
        for nic in nics.iter().filter(|nic| before.contains_key(*nic)) {
            assert_eq!(now[nic], before[nic], "{nic} in round {round}");
        }
        if restarts {
            let mut in_order = vec![now["root"]];
            in_order.extend(disks.iter().map(|disk| now[disk]));
            in_order.push(now["cloud-init"]);
            assert!(in_order.is_sorted(), "{now:?} in round {round}");
        }
        before = now;
    }
}

/// A script that runs the host's VMM without any NIC's `pci_device_id`, as earlier releases did.
pub fn without_pins(host: &Host) -> String {
    let vmm = host.path("bin/cloud-hypervisor");
    format!(
        r#"for word; do
            shift
            case $word in *mac=*) word=${{word%,pci_device_id=*}} ;; esac
            set -- "$@" "$word"
        done
        exec {} "$@""#,
        vmm.display()
    )
}

fn start_as_an_earlier_release(host: &Host) -> BTreeMap<String, u8> {
    host.script("unpinned", &without_pins(host));
    host.cli("run --detach vm.yaml -- --disk path=stock,image_type=raw")
        .env("ODOROBO_VMM", host.path("bin/unpinned"))
        .ok();
    let path = record_path(host, "vm");
    let mut record: Value = serde_json::from_str(&host.read(&path)).unwrap();
    let findings = record["findings"].as_object_mut().unwrap();
    findings.remove("nic_slots").unwrap();
    host.write(&path, record.to_string());
    slots_of(host)
}

fn a_vm_of_an_earlier_release_keeps_its_slots() {
    enter_network(BRIDGES);
    let host = Host::idle();
    host.write("stock", [0; 4096]);
    let ids = |ids: &[&str]| -> Vec<String> { ids.iter().map(ToString::to_string).collect() };
    let nics = ids(&["lan", "wan"]);
    let slots_of_nics = |slots: &BTreeMap<String, u8>| (slots["lan"], slots["wan"]);

    // The VM is stopped and edited before any other command has seen its slots.
    write_manifest(&host, &ids(&["a"]), &nics);
    let before = slots_of_nics(&start_as_an_earlier_release(&host));
    host.cli("stop vm").ok();
    write_manifest(&host, &ids(&["a", "b", "c"]), &nics);
    host.cli("run --detach vm").ok();
    assert_eq!(slots_of_nics(&slots_of(&host)), before);
    host.cli("stop vm").ok();
    host.cli("rm vm").ok();

    // Such a VM can gain a disk while it runs. It cannot lose one, because its NICs would then move
    // at the next reboot.
    write_manifest(&host, &ids(&["a"]), &nics);
    start_as_an_earlier_release(&host);
    assert_eq!(host.cli("apply vm --live").ok(), "vm is up to date\n");
    write_manifest(&host, &ids(&["b"]), &nics);
    let output = host.cli("apply vm --live --unplug").exits(3).text();
    assert_has!(
        output,
        "live: disks: b added",
        "restart: disks: a removed",
        "would move"
    );
    host.order("vm", "vm.reboot");
    assert_eq!(slots_of_nics(&slots_of(&host)), before);
    write_manifest(&host, &[], &nics);
    host.cli("restart vm").ok();
    assert_eq!(slots_of_nics(&slots_of(&host)), before);
}

fn a_stock_flag_that_takes_a_slot_is_warned_of() {
    enter_network(BRIDGES);
    let host = Host::idle();
    host.write("stock", [0; 4096]);
    host.manifest("vm", "networks: [{id: lan, bridge: br0}]");
    host.register("vm").ok();
    let start = host.cli("run --detach vm -- --disk path=stock,image_type=raw,pci_device_id=1");
    assert_has!(start.exits(0).stderr, "takes this NIC's PCI slot 1");
    assert_eq!(slots_of(&host)["lan"], 2);
}

fn a_nic_is_known_by_its_mac_address_or_else_by_its_id() {
    enter_network(BRIDGES);
    let host = Host::idle();
    let nic =
        |id, number| format!("{{id: {id}, bridge: br0, mac_address: '02:00:00:00:00:0{number}'}}");
    host.manifest(
        "vm",
        &format!("networks: [{}, {}]", nic("lan", 1), nic("lan", 2)),
    );
    host.register("vm").ok();
    for (id, number) in [("lan", 2), ("renamed", 2), ("renamed", 3)] {
        host.manifest("vm", &format!("networks: [{}]", nic(id, number)));
        host.cli("restart vm").ok();
        assert_eq!(slots_of(&host)[id], 2, "{id} {number}");
    }
}

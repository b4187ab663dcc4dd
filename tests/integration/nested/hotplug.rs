//! The stock VMM's side of hotplug, with the tiny guest, which answers no request.

use std::collections::BTreeMap;

use crate::cli::live;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Nested, Native]
        a_deaf_guest_leaves_its_part_pending,
        a_first_start_pins_nics_where_the_vmm_would_put_them,
        landlock_admits_what_is_classed_as_live,
    ]
}

fn a_deaf_guest_leaves_its_part_pending() {
    live::deaf::leaves_its_part_pending_until_it_reboots(&Host::stock());
}

/// Earlier releases pinned nothing, so their VMs have the slots that the VMM chose.
fn a_first_start_pins_nics_where_the_vmm_would_put_them() {
    enter_network(live::BRIDGES);
    let host = Host::stock();
    host.write("stock.raw", [0; 4096]);
    host.script("unpinned", &live::slots::without_pins(&host));
    let nics = "networks: [{id: a, bridge: br0}, {id: b, bridge: br0}]";
    let disk = "storage: [{id: root, uri: root, size: 1MiB}]";
    let stock = "path=stock.raw,image_type=raw";
    for lines in [
        String::new(),
        format!("{disk}\ncloud_init: {{}}\nvsock: {{}}"),
        format!("{disk}\nboot: {{kernel: tiny.elf, cmdline: console=hvc0}}"),
        format!("{disk}\nvmm_args: [--disk, '{stock}', --watchdog, --pvpanic, --net, tap=theirs]"),
        format!("{disk}\nvmm_args: [--disk, '{stock},pci_device_id=3', --rng, pci_device_id=1]"),
        format!("vmm_args: [--platform, num_pci_segments=2, --disk, '{stock},pci_segment=1']"),
    ] {
        host.manifest("vm", &format!("{nics}\n{lines}"));
        let slots_under = |vmm: &str| -> BTreeMap<String, u8> {
            host.cli("run --detach vm.yaml")
                .env("ODOROBO_VMM", host.path(vmm))
                .ok();
            let slots = live::slots_of(&host);
            host.cli("stop --force vm").ok();
            host.cli("rm vm").ok();
            slots
        };
        assert_eq!(
            slots_under("bin/cloud-hypervisor"),
            slots_under("bin/unpinned"),
            "{lines}"
        );
    }
}

fn landlock_admits_what_is_classed_as_live() {
    enter_network(live::BRIDGES);
    let host = Host::stock();
    host.write("open/.keep", "");
    let lines = "storage: [{id: a, uri: a, size: 1MiB}]\nnetworks: [{id: lan, bridge: br0}]";
    host.manifest("vm", lines);
    host.cli("run --detach vm.yaml -- --landlock --landlock-rules path=open,access=rw")
        .ok();

    host.edit(
        "vm.yaml",
        "size: 1MiB}",
        "size: 2MiB}, {id: b, uri: open/b, size: 1MiB}",
    );
    host.edit("vm.yaml", "br0}", "br0}, {id: wan, bridge: br1}");
    assert_has!(host.cli("apply vm --live").ok(), "made 3 of the edits");
    host.order("vm", "vm.reboot");
    assert_eq!(host.cli("apply vm --live").ok(), "vm is up to date\n");

    host.edit(
        "vm.yaml",
        "size: 1MiB}",
        "size: 1MiB}, {id: c, uri: c, size: 1MiB}",
    );
    let output = host.cli("apply vm --live").exits(3).text();
    assert_has!(
        output,
        "restart: disks: c added",
        "Landlock has no rule for its folder"
    );
    assert!(!host.path("c").exists());
}

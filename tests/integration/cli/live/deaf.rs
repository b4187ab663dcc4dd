//! A guest that answers no hotplug request.

use super::look::{BRIDGES, SMALL, edits, in_state, slots_of, taps};
use crate::cli::set_up::host_with_deaf_guests;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] a_deaf_guest_leaves_its_part_pending]
}

const LIVE: &str = "--live --timeout 300ms";

fn a_deaf_guest_leaves_its_part_pending() {
    let host = host_with_deaf_guests();
    leaves_its_part_pending_until_it_reboots(&host);
}

/// The nested tier runs this with the real VMM too.
pub fn leaves_its_part_pending_until_it_reboots(host: &Host) {
    enter_network(BRIDGES);
    let before = SMALL.replace("{vcpus: 1", "{vcpus: 3");
    host.manifest("vm", &before);
    host.cli("run --detach vm.yaml").ok();
    let without_devices = SMALL
        .replace(", {id: old, uri: old, size: 1MiB}", "")
        .replace(", {id: gone, tap: gone, bridge: br0}", "");
    host.manifest("vm", &without_devices.replace("128MiB", "256MiB"));

    let all = [
        "live bytes: 134217728 -> 268435456",
        "live gone removed",
        "live old removed",
        "live vCPUs: 3 -> 1",
    ];
    let pending = |flags: &str| {
        let mut pending = in_state(&edits(host, flags, 3), "pending");
        pending.sort();
        pending
    };
    // The VMM's configuration shows all of it as done after the first request.
    for flags in [
        &format!("{LIVE} --unplug"),
        &format!("{LIVE} --unplug"),
        LIVE,
        "",
    ] {
        assert_eq!(pending(flags), all, "{flags}");
    }
    assert_has!(
        host.cli("apply vm").words(LIVE).exits(3).text(),
        "the guest still has 3 vCPUs",
        "the guest has taken only 128 MiB",
        "the guest has not ejected it"
    );
    assert_has!(
        host.cli("list").exits(0).stderr,
        "live (cpus, disks, memory, nics)"
    );
    assert!(taps().contains_key("gone"));
    host.manifest("other", "storage: [{id: a, uri: old}]");
    assert_has!(host.register("other").fails(), "VM vm");

    // A vCPU or a device cannot be added again while the guest has not completed its removal.
    host.manifest("vm", &SMALL.replace("{vcpus: 1", "{vcpus: 2"));
    assert_has!(
        host.cli("apply vm --live --dry-run").exits(3).text(),
        "has not given up the vCPUs"
    );
    assert_has!(
        host.cli("apply vm").words(LIVE).exits(3).text(),
        "has not given up the vCPUs that were removed earlier",
        "has not ejected the earlier device"
    );

    host.manifest("vm", &without_devices);
    let slot = slots_of(host)["lan"];
    host.order("vm", "vm.reboot");
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
    assert_eq!(slots_of(host)["lan"], slot);
    assert!(!taps().contains_key("gone"));
}

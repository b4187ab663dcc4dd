//! What `apply --live` changes, what it refuses, and how it reports both.

use serde_json::json;

use super::look::{BRIDGES, LARGE, SMALL, edits, edits_made, in_state, slots_of, taps};
use crate::rig::namespaces::enter_network;
use crate::rig::{Cmd, Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_new_first_disk_takes_a_restart;
        [Root, Native]
        only_live_changes_the_vm_and_only_unplug_removes,
        each_edit_has_its_class_and_a_dry_run_agrees,
        list_info_and_doctor_show_what_is_pending,
        a_change_that_fails_holds_up_no_other,
        a_tap_leaves_a_bridge_that_is_gone,
        no_tap_is_made_in_another_network;
        // These need hotplug, which the VMM limits on other architectures.
        [Native]
        a_new_disk_passes_the_checks_of_a_start,
        a_paused_vm_is_left_alone;
    ]
}

fn start_small() -> Host {
    enter_network(BRIDGES);
    let host = Host::idle();
    host.manifest("vm", SMALL);
    host.cli("run --detach vm.yaml").ok();
    host
}

fn count_made(host: &Host) -> usize {
    edits_made(host)
        .iter()
        .filter(|(_, is_made)| *is_made)
        .count()
}

fn only_live_changes_the_vm_and_only_unplug_removes() {
    let host = start_small();
    host.manifest("vm", LARGE);
    let plain = host.cli("apply vm").exits(3).text();
    assert_has!(
        plain,
        "restart required: cpus",
        "apply --live can change: cpus, memory, disks, nics"
    );
    host.cli("apply vm --live --unplug --dry-run").exits(3);
    host.cli("apply vm --unplug").exits(2);
    assert_eq!(count_made(&host), 0);
    assert!(!host.path("new").exists());

    let output = host.cli("apply vm --live").exits(3).text();
    assert_has!(
        output,
        "made 6 of the edits, and left 2 pending",
        "takes --unplug",
        "new as a new, empty disk"
    );
    assert_eq!(count_made(&host), 6);

    host.cli("apply vm --live --unplug").ok();
    assert_eq!(count_made(&host), 8);
    assert_eq!(Vec::from_iter(taps().into_keys()), ["lan", "wan"]);
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
    assert_eq!(
        host.cli("info vm --field desired.compute.vcpus").ok(),
        "3\n"
    );

    // The disk that was unplugged is kept, and is free for another VM. The new one is not.
    host.manifest("other", "storage: [{id: a, uri: old}]");
    assert_eq!(host.register("other").exits(0).text(), "");
    host.manifest("other", "storage: [{id: a, uri: new}]");
    assert_has!(host.register("other").fails(), "VM vm");
}

fn each_edit_has_its_class_and_a_dry_run_agrees() {
    let host = start_small();
    host.edit("vm.yaml", "name: vm", "name: vm, labels: {a: b}");
    host.edit("vm.yaml", "{vcpus: 1", "{vcpus: 2");
    host.edit("vm.yaml", "128MiB", "64MiB");
    host.command("truncate -s 3M root").ok();
    host.edit("vm.yaml", "root, size: 1MiB", "root, size: 2MiB");
    host.edit(
        "vm.yaml",
        "gone, bridge: br0",
        "gone, bridge: br0, mtu: 1400",
    );
    host.edit(
        "vm.yaml",
        "cloud_init: {}",
        "cloud_init: {user_data: '#!/a'}\n  placement: {node: a}",
    );

    let classes_in = |flags| {
        let output = host.cli("apply vm --live").words(flags).exits(3).text();
        let starts = ["live: ", "reboot: ", "restart: ", "never: ", "  why: "];
        let mut lines: Vec<_> = output.lines().collect();
        lines.retain(|line| starts.iter().any(|start| line.starts_with(start)));
        lines.join("\n")
    };
    let foretold = classes_in("--dry-run");
    assert_has!(
        foretold,
        "live: metadata: `metadata.labels` changed\n  why: ",
        "live: cpus: vCPUs: 1 -> 2\n  why: it is within the `max_vcpus`",
        "reboot: cloud_init: the seed changed\n  why: ",
        "restart: memory: bytes: 134217728 -> 67108864\n  why: it is less than",
        "restart: nics: gone: `mtu` changed\n  why: ",
        "never: disks: `size` is 2097152 bytes",
        "never: placement: `placement` changed\n  why: only Odorobo's scheduler"
    );
    assert_eq!(classes_in(""), foretold);
}

fn list_info_and_doctor_show_what_is_pending() {
    let host = start_small();
    assert_eq!(host.cli("list").exits(0).stderr, "");
    host.edit("vm.yaml", "{vcpus: 1", "{vcpus: 2");
    host.edit("vm.yaml", "root, size: 1MiB", "root, size: 2MiB");
    host.edit("vm.yaml", "tiny.elf", "tiny.elf, cmdline: quiet");
    // It makes no difference whether the edits have been applied without --live.
    for _ in 0..2 {
        let list = host.cli("list").exits(0);
        assert_eq!(
            list.stderr,
            "vm: pending: live (cpus, disks), restart (boot)\n"
        );
        assert_has!(
            host.cli("info vm").ok(),
            "running, restart required",
            "live: cpus: vCPUs: 1 -> 2"
        );
        assert_has!(
            host.cli("doctor vm").ok(),
            "cpus: vCPUs: 1 -> 2",
            "apply --live",
            "ch-odorobo restart"
        );
        host.cli("apply vm").exits(3);
    }
    host.cli("apply vm --live").exits(3);
    assert_eq!(
        host.cli("list").exits(0).stderr,
        "vm: pending: restart (boot)\n"
    );
    host.cli("restart vm").ok();
    let observed = host.observed("vm");
    assert_eq!(observed["pending"], json!([]));
    assert_eq!(observed["restart_required"], false);

    // A payload that cannot be read hides no other edit. A manifest that cannot be read does.
    host.edit(
        "vm.yaml",
        "cloud_init: {}",
        "cloud_init: {user_data: {credential: absent}}",
    );
    host.edit("vm.yaml", "{vcpus: 2", "{vcpus: 3");
    assert_eq!(
        host.cli("list").exits(0).stderr,
        "vm: pending: live (cpus)\n"
    );
    host.edit("vm.yaml", "{vcpus: 3", "{vcpu: 3");
    assert_has!(
        host.cli("list").exits(0).stderr,
        "its manifest cannot be read"
    );
}

fn a_change_that_fails_holds_up_no_other() {
    let host = start_small();
    host.manifest(
        "vm",
        &LARGE
            .replace("wan, bridge: br0", "wan, bridge: br9")
            .replace("uri: new", "uri: no/new"),
    );
    let failing = ["live new added", "live wan added"];
    for flags in ["--dry-run", ""] {
        let found = edits(&host, &format!("--live --unplug {flags}"), 3);
        assert_eq!(in_state(&found, "pending"), failing);
        assert_has!(
            json!(found).to_string(),
            "the bridge br9 does not exist",
            "no/new does not exist"
        );
    }
    assert_eq!(count_made(&host), 6);
    assert_eq!(Vec::from_iter(taps().into_keys()), ["lan"]);

    host.manifest("vm", LARGE);
    assert_eq!(in_state(&edits(&host, "--live", 0), "done"), failing);
}

fn a_tap_leaves_a_bridge_that_is_gone() {
    let host = start_small();
    Cmd::new("ip").words("link delete br0").ok();
    host.edit("vm.yaml", "br0", "br1");
    host.cli("apply vm --live").ok();
    assert_eq!(Vec::from_iter(taps().into_values()), ["br1", "br1"]);

    // A repair now puts it back on the new bridge.
    Cmd::new("ip").words("link set lan nomaster").ok();
    assert_has!(host.cli("apply vm").ok(), "repaired");
    assert_eq!(taps()["lan"], "br1");
}

fn no_tap_is_made_in_another_network() {
    enter_network(BRIDGES);
    let host = Host::idle();
    host.manifest("vm", "");
    host.cli("run --detach vm.yaml").ok();
    enter_network(BRIDGES);
    host.manifest("vm", "networks: [{id: lan, bridge: br0}]");
    assert_has!(
        host.cli("apply vm --live").exits(3).text(),
        "another network namespace"
    );
    assert!(taps().is_empty());
}

fn a_new_disk_passes_the_checks_of_a_start() {
    let host = Host::idle();
    host.manifest("other", "storage: [{id: a, uri: theirs, size: 1MiB}]");
    host.cli("run --detach other.yaml").ok();
    host.command("qemu-img create -q -f qcow2 image 1M").ok();
    host.manifest("vm", "");
    host.cli("run --detach vm.yaml").ok();
    for (uri, cause) in [
        ("theirs", "VM other"),
        ("image", "has a qcow2 header"),
        ("absent", "cannot open"),
    ] {
        host.manifest("vm", &format!("storage: [{{id: a, uri: {uri}}}]"));
        assert_has!(edits(&host, "--live", 3)[0]["detail"].to_string(), cause);
        assert!(!slots_of(&host).contains_key("a"));
    }
}

fn a_paused_vm_is_left_alone() {
    let host = Host::idle();
    host.manifest("vm", "");
    host.cli("run --detach vm.yaml").ok();
    host.order("vm", "vm.pause");
    host.manifest("vm", "storage: [{id: a, uri: a, size: 1MiB}]");
    assert_has!(
        host.cli("apply vm --live").exits(3).text(),
        "pending: the VM is paused"
    );
    host.order("vm", "vm.resume");
    host.cli("apply vm --live").ok();
}

fn a_new_first_disk_takes_a_restart() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: root, uri: root, size: 1MiB}]");
    host.cli("run --detach vm.yaml").ok();
    host.edit(
        "vm.yaml",
        "storage: [",
        "storage: [{id: new, uri: new, size: 1MiB}, ",
    );
    assert_eq!(
        in_state(&edits(&host, "--live", 3), "pending"),
        ["restart new added"]
    );
}

//! `restart`, and a VM's name in the place of its manifest.

use rustix::process::Signal;

use super::set_up::host_with_deaf_guests;
use crate::rig::{Host, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_vm_that_would_not_start_again_is_left_running,
        a_name_never_reaches_another_vm;
        [PowerButton]
        a_restart_takes_the_manifest_and_keeps_the_flags,
        a_guest_that_stays_up_is_restarted_only_by_force,
        a_start_that_fails_says_that_the_vm_is_down,
        a_stop_leaves_the_next_start_alone,
        a_name_stands_for_its_manifest;
    ]
}

fn vcpus(host: &Host) -> u64 {
    host.vm_info("vm")["config"]["cpus"]["boot_vcpus"]
        .as_u64()
        .unwrap()
}

fn start_and_edit(host: &Host, flags: &str) {
    host.manifest("vm", "vsock: {}");
    host.cli("run --detach vm.yaml --").words(flags).ok();
    host.edit("vm.yaml", "vcpus: 1", "vcpus: 2");
}

fn a_restart_takes_the_manifest_and_keeps_the_flags() {
    let host = Host::idle();
    start_and_edit(&host, "--memory shared=on");
    let cid = host.observed("vm")["vsock_guest_cid"].clone();
    for vm in ["vm", "vm.yaml"] {
        assert_eq!(
            host.cli("restart").arg(vm).ok(),
            format!("vm is running, with CID {cid}\n")
        );
        assert_eq!(vcpus(&host), 2);
        assert_eq!(host.vm_info("vm")["config"]["memory"]["shared"], true);
        host.cli("stop vm").ok();
    }
}

fn a_vm_that_would_not_start_again_is_left_running() {
    let host = Host::idle();
    start_and_edit(&host, "");
    let manifest = host.read("vm.yaml");
    host.manifest("holder", "vsock: {guest_cid: 9}");
    host.register("holder").ok();
    for (old, new, cause) in [
        ("vsock:", "vsok:", "vsok"),
        ("vsock: {}", "vsock: {guest_cid: 9}", "holder"),
        ("tiny.elf", "absent", "cannot read the kernel"),
        ("name: vm", "name: other", "now describes another VM"),
        (
            "vsock: {}",
            "cloud_init: {user_data: {file: absent}}",
            "absent",
        ),
    ] {
        host.write("vm.yaml", manifest.replace(old, new));
        assert_has!(
            host.cli("restart vm").fails(),
            cause,
            "vm has been left running"
        );
        assert_eq!(vcpus(&host), 1);
    }
}

fn a_guest_that_stays_up_is_restarted_only_by_force() {
    let host = host_with_deaf_guests();
    start_and_edit(&host, "");
    assert_has!(
        host.cli("restart vm --timeout 100ms").fails(),
        "still running",
        "--force"
    );
    assert_eq!(vcpus(&host), 1);
    host.cli("restart vm --force").ok();
    assert_eq!(vcpus(&host), 2);
}

fn a_start_that_fails_says_that_the_vm_is_down() {
    let host = Host::idle();
    start_and_edit(&host, "");
    let restart = host.cli("restart vm").env("ODOROBO_VMM", "/bin/false");
    assert_has!(restart.fails(), "vm is now stopped");
}

/// `stop` is suspended with SIGSTOP while its VMM ends and another takes its place.
fn a_stop_leaves_the_next_start_alone() {
    let host = host_with_deaf_guests();
    start_and_edit(&host, "");
    // `stop` resumes a paused guest, which shows that it has found its VMM.
    host.order("vm", "vm.pause");
    let mut stop = host.cli("stop vm --timeout 20").spawn();
    eventually("`stop` has begun", || {
        host.vm_info("vm")["state"] == "Running"
    });
    stop.signal(Signal::STOP);
    host.cli("restart vm --force").ok();
    stop.signal(Signal::CONT);
    assert!(stop.wait().success());
    assert_eq!(vcpus(&host), 2);
}

fn a_name_stands_for_its_manifest() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}");
    host.register("vm").ok();
    let id = host.cli("info vm --field id").ok();
    for vm in ["vm", id.trim()] {
        assert_eq!(host.cli("plan").arg(vm).ok(), host.cli("plan vm.yaml").ok());
        assert_has!(host.cli("check").arg(vm).ok(), ": ok");
        host.cli("seed -o seed.iso").arg(vm).ok();
        assert_has!(host.cli("run --detach").arg(vm).ok(), "vm is running");
        assert_eq!(host.cli("apply").arg(vm).ok(), "vm is up to date\n");
        host.cli("stop vm").ok();
    }
    assert_has!(host.cli("run vn").fails(), "there is no VM vn");
    assert_has!(
        host.cli("apply absent.yaml").fails(),
        "cannot read the manifest absent.yaml"
    );

    // If a file has the same name as the VM, the file is used.
    host.write(
        "vm",
        host.read("vm.yaml").replace("name: vm", "name: other"),
    );
    assert_has!(host.cli("run --detach vm").ok(), "other is running");
}

fn a_name_never_reaches_another_vm() {
    let host = Host::idle();
    host.manifest("vm", "");
    host.register("vm").ok();
    host.edit("vm.yaml", "name: vm", "name: other");
    assert_has!(
        host.cli("run --detach vm").fails(),
        "now describes another VM",
        "id: "
    );

    let manifest = host.read("vm.yaml");
    std::fs::remove_file(host.path("vm.yaml")).unwrap();
    assert_has!(host.cli("apply vm").fails(), "the manifest of vm is gone");
    host.cli("run --detach -").input(manifest).ok();
    assert_has!(host.cli("restart other").fails(), "came through a pipe");
}

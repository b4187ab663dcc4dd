//! A running guest is frozen and paused for the copy, and is released whatever happens.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process_group};

use super::disks::{STORAGE, create_disks, snapshot_names};
use super::freezing_agent::FreezingAgent;
use crate::rig::{Host, Process, Test, eventually, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        the_guest_is_frozen_and_paused_only_for_the_copy,
        it_is_released_however_the_command_ends,
        qcow2_on_v53_needs_a_freeze,
        without_a_freeze_the_copy_is_as_after_a_power_cut,
        a_guest_that_runs_meanwhile_spoils_the_copy,
        a_long_pause_is_announced_before_it_begins,
        rm_leaves_no_note_of_a_hold,
    ]
}

const AGENT: &str = "cloud_init: {}\nvsock: {agent: {}}";
/// A command for `--exec` that keeps the guest held until the file `go` exists.
const WAITING: &str = "touch held; while [ ! -e go ] && [ -e vm.yaml ]; do sleep 0.02; done";

/// Starts the VM with its overlay and its raw disk, on the stand-in as v53.
fn running(lines: &str) -> (Host, Process) {
    let host = Host::idle();
    host.manifest("vm", &format!("{STORAGE}\n{lines}"));
    create_disks(&host);
    let vmm = host.start("vm", "");
    (host, vmm)
}

fn running_on_raw() -> (Host, Process) {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: a, uri: disk.raw, size: 1GiB}]");
    let vmm = host.start("vm", "");
    (host, vmm)
}

/// Starts a snapshot, in a process group of its own, and waits until it holds the guest.
fn hold(host: &Host) -> Process {
    let _ = std::fs::remove_file(host.path("held"));
    let mut create = host.cli("snapshot create vm --exec").arg(WAITING);
    create.command.process_group(0);
    let log = std::fs::File::create(host.path("create.log")).unwrap();
    create.command.stdout(log.try_clone().unwrap()).stderr(log);
    let create = create.spawn();
    eventually("the guest is held", || host.path("held").exists());
    assert_eq!(host.vm_info("vm")["state"], "Paused");
    create
}

fn the_guest_is_frozen_and_paused_only_for_the_copy() {
    let (host, _vmm) = running(AGENT);
    let agent = FreezingAgent::willing(&host);
    let mut create = hold(&host);
    assert_eq!(agent.requests(), "freeze");
    assert_has!(host.cli("snapshot create vm").fails(), "another command");
    host.write("go", "");
    assert!(create.wait().success());
    assert_eq!(agent.requests(), "freeze thaw");
    assert_eq!(host.vm_info("vm")["state"], "Running");
    assert_has!(host.read("create.log"), "the guest was frozen for");
}

fn it_is_released_however_the_command_ends() {
    let (host, _vmm) = running(AGENT);
    for signal in [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP] {
        let agent = FreezingAgent::willing(&host);
        let mut create = hold(&host);
        kill_process_group(Pid::from_child(&create.0), signal).unwrap();
        assert!(!create.wait().success());
        eventually("the guest is thawed", || agent.requests() == "freeze thaw");
        assert_eq!(host.vm_info("vm")["state"], "Running");
    }
    for (flags, command, cause) in [
        ("", "exit 7", "failed"),
        ("--timeout 1", WAITING, "did not end in time"),
    ] {
        let agent = FreezingAgent::willing(&host);
        let create = host.cli("snapshot create vm").words(flags);
        assert_has!(create.arg("--exec").arg(command).exits(1).stderr, cause);
        assert_eq!(agent.requests(), "freeze thaw");
        assert_eq!(host.vm_info("vm")["state"], "Running");
    }
    assert!(snapshot_names(&host).is_empty());
    assert!(files_below(&host.path("state/snapshots")).is_empty());
}

fn qcow2_on_v53_needs_a_freeze() {
    let refusal = |host: &Host| {
        let refusal = host.cli("snapshot create vm").fails();
        assert_has!(refusal, "root.qcow2 would lack completed writes");
        assert!(snapshot_names(host).is_empty());
        refusal
    };
    let (host, _vmm) = running("");
    assert_has!(refusal(&host), "it has no agent");

    let (host, _vmm) = running(AGENT);
    let _agent = FreezingAgent::refusing(&host);
    assert_has!(refusal(&host), "not allowed");
    assert_eq!(host.vm_info("vm")["state"], "Running");
    host.order("vm", "vm.pause");
    assert_has!(refusal(&host), "it is paused");
}

fn without_a_freeze_the_copy_is_as_after_a_power_cut() {
    let (host, _vmm) = running_on_raw();
    let created = host.cli("snapshot create vm").exits(0);
    assert_has!(created.stderr, "as a power cut would leave them");
    assert_eq!(host.vm_info("vm")["state"], "Running");

    host.order("vm", "vm.pause");
    let snapshot = host.cli("snapshot create vm --json").json();
    assert_eq!(snapshot["consistency"], "paused");
    assert_eq!(host.vm_info("vm")["state"], "Paused");
}

fn a_guest_that_runs_meanwhile_spoils_the_copy() {
    for order in ["vm.resume", "vm.reboot", "vmm.shutdown"] {
        let (host, _vmm) = running_on_raw();
        let mut create = hold(&host);
        host.order("vm", order);
        host.write("go", "");
        assert!(!create.wait().success(), "{order}");
        assert!(snapshot_names(&host).is_empty());
    }
}

fn a_long_pause_is_announced_before_it_begins() {
    let (host, _vmm) = running_on_raw();
    host.command("dd if=/dev/zero of=disk.raw bs=1M count=210 conv=notrunc")
        .ok();
    let create = hold(&host);
    let reflink = host.command("cp --reflink=always tiny.elf clone").run();
    let is_announced = host.read("create.log").contains("about 2 s");
    assert_eq!(is_announced, !reflink.succeeded());
    drop(create);
    eventually("the guest is resumed", || {
        host.vm_info("vm")["state"] == "Running"
    });
}

fn rm_leaves_no_note_of_a_hold() {
    let (host, _vmm) = running_on_raw();
    host.cli("snapshot create vm").ok();
    host.cli("stop --force vm").ok();
    host.cli("rm vm").ok();
    assert_eq!(
        files_below(&host.runtime().join("vms")),
        Vec::<PathBuf>::new()
    );
}

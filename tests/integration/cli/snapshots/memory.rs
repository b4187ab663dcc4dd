//! `snapshot create --memory`. The stand-in's `vm.info` has a random `mark` that changes at each
//! boot, and stands for the guest's memory.

use super::disks::{host_with_disks, versions, write_version};
use crate::cli::set_up::overwrite;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Native]
        disks_and_memory_come_back_together,
        memory_that_cannot_come_back_changes_no_disk,
    ]
}

/// Takes a snapshot with memory, then stops the VM and sets its disks to version 2. Returns the
/// snapshot's folder and the mark of its memory.
fn keep_memory(host: &Host, flags: &str) -> (String, serde_json::Value) {
    let _vmm = host.start("vm", "");
    let mark = host.vm_info("vm")["mark"].clone();
    let create = host.cli("snapshot create vm one --memory --json");
    let snapshot = create.words(flags).json();
    assert_eq!(host.vm_info("vm")["state"], "Running");
    host.cli("stop vm").ok();
    write_version(host, 2);
    (snapshot["folder"].as_str().unwrap().to_owned(), mark)
}

fn disks_and_memory_come_back_together() {
    for (lines, flags, source) in [
        ("", "", "one"),
        ("", "--to backup", "backup"),
        ("vmm_args: [--landlock]", "", "one"),
    ] {
        let host = host_with_disks(&format!("cloud_init: {{}}\nvsock: {{}}\n{lines}"));
        let refusal = host.cli("snapshot create vm --memory").fails();
        assert_has!(refusal, "is not running");
        let (_, mark) = keep_memory(&host, flags);

        let restored = host.cli("snapshot restore vm").arg(source).exits(0);
        assert_eq!(restored.stderr, "");
        let info = host.vm_info("vm");
        assert_eq!(info["state"], "Running");
        assert_eq!(info["mark"], mark);
        assert_eq!(versions(&host), [1, 1]);
        assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
        host.cli("restart vm").ok();
        assert_ne!(host.vm_info("vm")["mark"], mark);
    }
}

fn memory_that_cannot_come_back_changes_no_disk() {
    let host = host_with_disks("vsock: {guest_cid: 77}");
    let (folder, _) = keep_memory(&host, "");
    let refusal = || {
        let refusal = host.cli("snapshot restore vm one").fails();
        assert_eq!(versions(&host), [2, 2]);
        refusal
    };
    host.edit("vm.yaml", "77", "78");
    host.register("vm").ok();
    host.manifest("other", "vsock: {guest_cid: 77}");
    host.register("other").ok();
    assert_has!(refusal(), "77", "--disks-only");

    host.cli("rm other").ok();
    host.edit("vm.yaml", "78", "77");
    overwrite(&host, &format!("{folder}/memory/memory-ranges"), 5, b"bad");
    assert_has!(refusal(), "memory-ranges is damaged");

    host.cli("snapshot restore vm one --disks-only").ok();
    assert_eq!(versions(&host), [1, 1]);
    assert_eq!(host.observed("vm")["status"], "stopped");
}

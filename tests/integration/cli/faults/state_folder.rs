//! What a start writes to the state folder, and what happens when it cannot write there.

use super::cids::manifest_with_cid;
use super::strace::{START, registry_writes};
use crate::cli::inspect::{listed_vms, vm_id};
use crate::rig::Host;

/// Power loss is not simulated. The order of the writes and the syncs is checked instead.
pub fn a_new_assignment_is_synced_and_a_restart_writes_nothing() {
    let host = Host::idle();
    manifest_with_cid(&host, "vm", 42);
    let writes = registry_writes(&host, START);

    // strace shows a descriptor's path in angle brackets, so `>` marks the end of a path.
    let vm_folder = format!("vms/{}>", vm_id(&host, "vm"));
    let expected_order = [
        ("symlink", "cids/42"),
        ("fsync", "cids>"),
        ("fsync", "record.json.new"),
        ("rename", "record.json"),
        ("fsync", &vm_folder),
    ];
    // Each search goes on from where the one before it stopped.
    let mut remaining = writes.iter();
    for (call, path) in expected_order {
        let found = remaining.any(|line| line.starts_with(call) && line.contains(path));
        assert!(found, "no {call} of {path} at its place in {writes:#?}");
    }

    let restart_writes = registry_writes(&host, START);
    assert!(restart_writes.is_empty(), "{restart_writes:#?}");
}

/// A new VM is refused with the cause, while a known VM still starts and keeps its CID.
pub fn a_full_disk_and_a_read_only_state_folder() {
    let mut host = Host::idle();
    host.write("state/.keep", "");
    let _mounts = host.enter_mounts(&format!(
        "mount -t tmpfs -o size=64k,nr_inodes=64 none {}",
        host.path("state").display()
    ));
    manifest_with_cid(&host, "old", 42);
    manifest_with_cid(&host, "new", 43);
    host.register("old").ok();
    for (damage, repair, cause) in [
        (
            "cat /dev/zero >state/fill",
            "rm state/fill",
            "No space left on device",
        ),
        (
            "mkdir state/fill; cd state/fill; touch $(seq 64)",
            "rm -r state/fill",
            "No space left on device",
        ),
        (
            "mount -o remount,ro state",
            "mount -o remount,rw state",
            "Read-only file system",
        ),
    ] {
        // A command that fills the folder ends in an error itself, so its exit code is not checked.
        host.command("sh -c").arg(damage).run();
        assert_has!(
            host.register("new").fails(),
            cause,
            "the state folder must be"
        );
        host.register("old").ok();
        assert_eq!(listed_vms(&host).len(), 1);

        host.command("sh -c").arg(repair).ok();
        host.register("new").ok();
        host.cli("rm new").ok();
        assert_eq!(host.observed("old")["vsock_guest_cid"], 42);
    }
}

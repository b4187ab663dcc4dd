//! A kill or an I/O error at any system call that changes a file.

use std::fs;

use super::disks::{copy_of, host_with_disks, snapshot_names, start_of, versions, write_version};
use crate::cli::faults::strace::fail_each_of;
use crate::rig::{Test, eventually, files_below};

pub fn tests() -> Vec<Test> {
    tests![[Native]
        a_snapshot_is_whole_or_absent_and_the_guest_runs_on,
        a_restore_is_all_or_nothing,
    ]
}

const CALLS: &str = "mkdir,symlink,rename,unlink,pwrite64,ftruncate,fsync,fdatasync";

fn a_snapshot_is_whole_or_absent_and_the_guest_runs_on() {
    let host = host_with_disks("");
    let _vmm = host.start("vm", "");
    let prepare = || {
        // This also clears away what the last run has left.
        host.cli("snapshot create vm tidy").ok();
        for name in snapshot_names(&host) {
            host.cli("snapshot rm vm").arg(name).ok();
        }
        assert!(files_below(&host.path("state/snapshots")).is_empty());
    };
    let command = "ch-odorobo snapshot create vm one";
    fail_each_of(CALLS, &host, command, prepare, |succeeded| {
        eventually("the guest runs", || {
            host.vm_info("vm")["state"] == "Running"
        });
        let listed = host.cli("snapshot list vm --json").json();
        match listed.get(0) {
            Some(snapshot) => {
                let versions = [0, 1].map(|index| start_of(&host, copy_of(snapshot, index))[0]);
                assert_eq!(versions, [1, 1]);
            }
            None => assert!(!succeeded),
        }
    });
}

fn a_restore_is_all_or_nothing() {
    let host = host_with_disks("");
    host.cli("snapshot create vm one").ok();
    // A fault may lose the registry's note that a disk was created for the VM, which would change
    // the number of calls. So the note is removed beforehand.
    fs::remove_dir_all(host.path("state/registry/created")).unwrap();
    let prepare = || {
        host.cli("snapshot restore vm one").ok();
        write_version(&host, 2);
        host.register("vm").ok();
    };
    let command = "ch-odorobo snapshot restore vm one";
    fail_each_of(CALLS, &host, command, prepare, |succeeded| {
        // What counts is what the next guest finds.
        host.register("vm").ok();
        let found = versions(&host);
        assert!(
            found == [1, 1] || (found == [2, 2] && !succeeded),
            "{found:?}"
        );
        host.cli("snapshot create vm tidy").ok();
        host.cli("snapshot rm vm tidy").ok();
        assert!(!host.command("ls -A").ok().contains(".odorobo"));
    });
}

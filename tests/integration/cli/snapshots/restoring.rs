//! What a restore checks, and what it leaves alone.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::disks::{copy_of, host_with_disks, versions, write_base, write_version};
use crate::cli::inspect::mode;
use crate::cli::set_up::overwrite;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_running_vm_is_refused,
        one_damaged_copy_changes_no_disk,
        a_changed_base_is_refused,
        a_disk_keeps_its_link_and_its_mode,
        the_manifest_stays_the_truth,
        a_file_that_is_not_the_vms_is_never_replaced,
    ]
}

/// The snapshot `one` has version 1, and the disks have version 2.
fn host_with_snapshot() -> (Host, serde_json::Value) {
    let host = host_with_disks("");
    let snapshot = host.cli("snapshot create vm one --json").json();
    write_version(&host, 2);
    (host, snapshot)
}

fn a_running_vm_is_refused() {
    let (host, _) = host_with_snapshot();
    let _vmm = host.start("vm", "");
    let refusal = host.cli("snapshot restore vm one").fails();
    assert_has!(refusal, "is running", "ch-odorobo stop");
    assert_eq!(versions(&host), [2, 2]);

    host.cli("stop --force vm").ok();
    // A snapshot can be restored any number of times.
    for _ in 0..2 {
        write_version(&host, 3);
        host.cli("snapshot restore vm one").ok();
        assert_eq!(versions(&host), [1, 1]);
    }
    assert_eq!(host.cli("run --detach vm.yaml").exits(0).stderr, "");
    assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
}

fn one_damaged_copy_changes_no_disk() {
    let (host, snapshot) = host_with_snapshot();
    let copy = copy_of(&snapshot, 1);
    let refusal = || {
        let refusal = host.cli("snapshot restore vm one").fails();
        assert_eq!(versions(&host), [2, 2]);
        refusal
    };
    // This byte lies in a hole.
    overwrite(&host, copy, 9 << 20, b"x");
    assert_has!(refusal(), copy, "damaged");
    overwrite(&host, copy, 9 << 20, b"\0");
    host.command("truncate -s 32M").arg(copy).ok();
    assert_has!(refusal(), copy, "damaged");
    fs::remove_file(copy).unwrap();
    assert_has!(refusal(), copy);
}

fn a_changed_base_is_refused() {
    let (host, _) = host_with_snapshot();
    overwrite(&host, "base.raw", 99_999, b"x");
    for command in ["restore vm one", "create vm"] {
        let refusal = host.cli("snapshot").words(command).fails();
        assert_has!(refusal, "base.raw has changed");
    }
    write_base(&host);
    host.cli("snapshot restore vm one").ok();
    assert_eq!(versions(&host), [1, 1]);
}

fn a_disk_keeps_its_link_and_its_mode() {
    let (host, _) = host_with_snapshot();
    let real = host.path("real.raw");
    fs::rename(host.path("data.raw"), &real).unwrap();
    symlink(&real, host.path("data.raw")).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    host.cli("snapshot restore vm one").ok();
    assert_eq!(versions(&host), [1, 1]);
    assert!(host.path("data.raw").is_symlink());
    assert_eq!(mode(&real), 0o640);
}

fn the_manifest_stays_the_truth() {
    let (host, _) = host_with_snapshot();
    host.edit("vm.yaml", "id: data", "id: renamed");
    let refusal = host.cli("snapshot restore vm one").fails();
    assert_has!(refusal, "vm.yaml", "has the disk data");
    assert_eq!(versions(&host), [2, 2]);

    let added = "id: new, uri: new.raw, size: 1MiB}\n    - {id: data";
    host.edit("vm.yaml", "id: renamed", added);
    host.edit("vm.yaml", "vcpus: 1", "vcpus: 2");
    host.register("vm").ok();
    overwrite(&host, "new.raw", 0, b"stays");
    let manifest = host.read("vm.yaml");
    let restored = host.cli("snapshot restore vm one").exits(0);
    assert_has!(restored.stderr, "new.raw stays as it is", "compute");
    assert_eq!(versions(&host), [1, 1]);
    assert!(host.read("new.raw").starts_with("stays"));
    assert_eq!(host.read("vm.yaml"), manifest);
}

fn a_file_that_is_not_the_vms_is_never_replaced() {
    let (host, _) = host_with_snapshot();
    host.write("thesis.raw", "years of work");
    host.edit("vm.yaml", "data.raw", "thesis.raw");
    let refusal = host.cli("snapshot restore vm one").fails();
    assert_has!(refusal, "thesis.raw", "has never had");
    assert_eq!(host.read("thesis.raw"), "years of work");

    host.edit("vm.yaml", "thesis.raw", "data.raw");
    host.cli("rm vm").ok();
    host.manifest("heir", "storage: [{id: a, uri: data.raw}]");
    host.register("heir").ok();
    let refusal = host.cli("snapshot restore vm.yaml one").fails();
    assert_has!(refusal, "the VM heir");
    assert_eq!(versions(&host), [2, 2]);
}

//! `--to`: backups that stand alone.

use std::fs;

use super::disks::{copy_of, host_with_disks, snapshot_names, versions, write_version};
use crate::cli::set_up::overwrite;
use crate::rig::{Host, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        it_restores_on_a_host_with_only_the_manifest,
        a_used_folder_is_refused,
        a_copy_that_fails_with_many_errors_ends,
        a_damaged_or_foreign_backup_is_refused,
    ]
}

fn it_restores_on_a_host_with_only_the_manifest() {
    let host = host_with_disks("vsock: {}");
    let _vmm = host.start("vm", "");
    let cid = host.observed("vm")["vsock_guest_cid"].as_u64().unwrap();
    let backup = host
        .cli("snapshot create vm --json --to")
        .arg("my backup")
        .json();
    assert!(snapshot_names(&host).is_empty());
    assert!(files_below(&host.path("state/snapshots")).is_empty());
    for index in 0..2 {
        let copy = copy_of(&backup, index);
        host.command("qemu-img check").arg(copy).ok();
        let info = host.command("qemu-img info --output=json").arg(copy).json();
        assert_eq!(info.get("backing-filename"), None);
    }
    let verify = "cd 'my backup' && sha256sum --check --strict SHA256SUMS";
    let verified = host.command("sh -c").arg(verify).ok();
    assert_eq!(verified.matches(": OK").count(), 3);

    let other = Host::idle();
    other.write("vm.yaml", host.read("vm.yaml"));
    fs::rename(host.path("my backup"), other.path("moved")).unwrap();
    drop(host);
    other.cli("snapshot restore vm.yaml moved").ok();
    assert_eq!(versions(&other), [1, 1]);
    let started = other.cli("run --detach vm.yaml").exits(0);
    assert!(!started.text().contains("created"), "{}", started.text());
    assert_eq!(other.observed("vm")["vsock_guest_cid"], cid);
    assert_has!(other.cli("apply vm.yaml").ok(), "up to date");
    other.cli("stop --force vm").ok();
    other.cli("snapshot create vm").ok();
    other.cli("run --detach vm.yaml").ok();
}

fn a_used_folder_is_refused() {
    let host = host_with_disks("");
    host.write("papers/disks/thesis", "years of work");
    host.cli("snapshot create vm --to monday").ok();
    for (folder, cause) in [
        ("papers", "holds other files"),
        ("monday", "holds a backup"),
        ("unmounted/monday", "does not exist"),
        ("vm.yaml", "is a file"),
        ("nas:backups/monday", "on another host"),
    ] {
        let refusal = host.cli("snapshot create vm --to").arg(folder).fails();
        assert_has!(refusal, cause);
    }
    assert_eq!(host.read("papers/disks/thesis"), "years of work");
    assert_has!(
        host.cli("snapshot restore vm papers").fails(),
        "is no backup"
    );
    assert_has!(host.cli("snapshot restore vm ./no").fails(), "no folder");
    write_version(&host, 2);
    host.cli("snapshot restore vm monday/").ok();
    assert_eq!(versions(&host), [1, 1]);
}

fn a_copy_that_fails_with_many_errors_ends() {
    let host = host_with_disks("");
    // These errors are more than a pipe holds.
    host.script(
        "qemu-img",
        "yes 'cannot read a sector' | head -n 10000 >&2; exit 1",
    );
    let failure = host.cli("snapshot create vm --to monday").fails();
    assert_has!(failure, "qemu-img failed: cannot read a sector");
    assert!(!host.path("monday").exists());
}

fn a_damaged_or_foreign_backup_is_refused() {
    let host = host_with_disks("");
    let backup = host.cli("snapshot create vm --to kept --json").json();
    write_version(&host, 2);
    let refusal = |vm: &str| {
        let refusal = host.cli(&format!("snapshot restore {vm} kept")).fails();
        assert_eq!(versions(&host), [2, 2]);
        refusal
    };
    host.manifest("other", "");
    assert_has!(refusal("other.yaml"), "is of the VM vm");

    host.edit("kept/snapshot.json", "\"vcpus\": 1", "\"vcpus\": 2");
    assert_has!(refusal("vm"), "do not agree");
    host.edit("kept/snapshot.json", "\"vcpus\": 2", "\"vcpus\": 1");
    overwrite(&host, copy_of(&backup, 1), 330_000, b"x");
    assert_has!(refusal("vm"), "damaged");
}

//! Disks without a `uri`, and `rm --disks`.

use crate::cli::inspect::{record_path, vm_id};
use crate::cli::set_up::write_base;
use crate::rig::{Host, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_disk_without_a_uri_is_in_the_vms_own_folder,
        rm_keeps_a_disk_that_another_vm_has,
        a_disk_of_a_failed_start_is_remembered;
        [Native] a_killed_rm_is_finished_by_the_next;
        [PowerButton] rm_deletes_only_what_was_created;
    ]
}

fn a_disk_without_a_uri_is_in_the_vms_own_folder() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: ../../x, size: 1MiB}]");
    assert_has!(host.register("vm").exits(0).stderr, "created");
    let id = vm_id(&host, "vm");
    let disk = host.path(format!("state/disks/{id}/..%2F..%2Fx.img"));
    assert_eq!(files_below(&host.path("state/disks")), [disk]);

    host.manifest("vm", "storage: [{id: ../../x}]");
    assert_has!(
        host.cli("check vm.yaml").fails(),
        "`uri` is missing",
        "`base` or `size`"
    );
}

fn rm_deletes_only_what_was_created() {
    let host = Host::idle();
    write_base(&host);
    host.write("mine", vec![0; 1 << 20]);
    host.manifest(
        "vm",
        "storage:
  - {id: root, base: base}
  - {id: own, uri: own, size: 1MiB}
  - {id: dropped, uri: dropped, size: 1MiB}
  - {id: inner, size: 1MiB}
  - {id: mine, uri: mine, size: 1MiB}
  - {id: replaced, uri: replaced, size: 1MiB}",
    );
    host.cli("run --detach vm.yaml").ok();
    assert_has!(host.cli("rm --disks vm").fails(), "is running");
    host.edit(
        "vm.yaml",
        "  - {id: dropped, uri: dropped, size: 1MiB}\n",
        "\n",
    );
    host.edit("vm.yaml", "  - {id: inner, size: 1MiB}\n", "\n");
    host.cli("restart vm").ok();
    host.cli("stop vm").ok();
    // The new file may well get the old one's inode.
    host.command("rm replaced").ok();
    host.command("cp mine replaced").ok();

    let output = host.cli("rm --disks vm").ok();
    assert_has!(
        output,
        "root.img\n",
        "inner.img\n",
        "dropped: the VM no longer has it",
        "mine: it is not on record",
        "replaced: it is another file"
    );
    for (file, is_kept) in [
        ("base", true),
        ("mine", true),
        ("replaced", true),
        ("dropped", true),
        ("own", false),
    ] {
        assert_eq!(host.path(file).exists(), is_kept, "{file}");
    }
    assert_eq!(host.command("find state/disks -mindepth 1").ok(), "");
}

fn rm_keeps_a_disk_that_another_vm_has() {
    let host = Host::idle();
    host.manifest("a", "storage: [{id: root, uri: golden, size: 1MiB}]");
    host.manifest("b", "storage: [{id: root, base: golden}]");
    host.register("a").ok();
    host.register("b").ok();
    assert_has!(host.cli("rm --disks a").ok(), "golden: the VM b (");
    assert!(host.path("golden").exists());

    // It is enough that the other VM is to have it at its next start.
    host.manifest("a", "storage: [{id: data, uri: data, size: 1MiB}]");
    host.register("a").ok();
    host.manifest("b", "storage: [{id: data, uri: data}]");
    host.cli("apply b").ok();
    assert_has!(host.cli("rm --disks a").ok(), "data: the VM b (");
    assert!(host.path("data").exists());

    host.write(&record_path(&host, "b"), "{");
    host.register("a").ok();
    assert_has!(host.cli("rm --disks a").ok(), "its record cannot be read");
    assert!(host.path("data").exists());
}

fn a_disk_of_a_failed_start_is_remembered() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: root, uri: root, size: 1MiB}]");
    host.cli("run --detach vm.yaml")
        .env("ODOROBO_VMM", "/bin/false")
        .fails();
    assert!(host.path("root").exists());
    host.register("vm").ok();
    host.cli("rm --disks vm").ok();
    assert!(!host.path("root").exists());
    assert!(files_below(&host.path("state/registry/created")).is_empty());
}

fn a_killed_rm_is_finished_by_the_next() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "storage: [{id: a, uri: a, size: 1MiB}, {id: b, uri: b, size: 1MiB}]",
    );
    for number in 1..=6 {
        host.register("vm").ok();
        let strace = format!("strace -qq -o trace -e inject=unlink:signal=KILL:when={number}");
        let killed = host
            .command(&strace)
            .words("ch-odorobo rm --disks vm")
            .run();
        assert_eq!(killed.code, None);
        host.cli("rm --disks vm.yaml").ok();
        assert!(!host.path("a").exists() && !host.path("b").exists());
    }
}

//! Disks that have gone, are shared, or hold what the VMM would destroy.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::inspect::vm_id;
use super::set_up::{OVERLAY, overwrite, write_base};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_new_disk_is_always_announced,
        a_base_and_its_writer_never_run_together,
        a_copy_with_a_new_id_is_told_whose_disk_it_has,
        a_base_is_judged_by_its_content,
        a_folder_moves_with_its_overlay_by_the_command_given,
        an_overlay_made_anew_fits_its_new_base_even_if_the_start_fails,
        internal_snapshots_are_refused_with_commands_that_work,
        what_a_guest_writes_decides_no_start,
        a_restore_warns_of_a_disk_that_was_written_since;
        [Native, Root] a_disk_is_not_created_while_its_filesystem_is_away
    ]
}

fn a_new_disk_is_always_announced() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: a, uri: one, size: 1MiB}]");
    let start = || host.register("vm").exits(0).stderr;
    assert_has!(start(), "note: vm.yaml:6:13: ", "/one as a new, empty disk");
    assert_eq!(start(), "");

    host.command("sh -c").arg("cp one copy; mv copy one").ok();
    assert_has!(start(), "/one is another file than at this VM's last start");

    fs::remove_file(host.path("one")).unwrap();
    assert_has!(
        host.cli("apply vm.yaml").ok(),
        "is gone; the next start creates"
    );
    assert_has!(
        start(),
        "warning: ",
        "the disk that this VM had is gone; created"
    );
    host.edit("vm.yaml", "uri: one", "uri: two");
    assert_has!(
        start(),
        "warning: ",
        "/two as a new, empty disk, in place of "
    );
    host.edit("vm.yaml", "1MiB", "2MiB");
    assert_has!(start(), "grew ", "/two to 2097152 bytes");
    host.edit("vm.yaml", "}]", "}, {id: b, uri: bin/../two}]");
    assert_has!(host.register("vm").fails(), "is given for two disks");
}

fn a_disk_is_not_created_while_its_filesystem_is_away() {
    let mut host = Host::idle();
    host.write("pool/.keep", "");
    let _mounts = host.enter_mounts("");
    let shell = |script: &str| host.command("sh -ec").arg(script).ok();
    shell("mount -t tmpfs none pool; mkdir pool/vms");
    host.manifest("vm", "storage: [{id: a, uri: pool/vms/disk, size: 1MiB}]");
    host.register("vm").ok();

    for change in [
        "umount pool",
        "mkdir pool/vms",
        "mount -t tmpfs none pool; mkdir pool/vms",
    ] {
        shell(change);
        assert_has!(
            host.register("vm").fails(),
            "and so is the filesystem",
            "mount that"
        );
        shell("! test -e pool/vms/disk");
    }
    host.cli("rm vm").ok();
    host.register("vm").ok();
}

/// The vmm tier runs this with the real VMM too.
pub fn base_and_writer_exclude_each_other(host: &Host) {
    write_base(host);
    host.manifest("clone", OVERLAY);
    host.manifest("template", "storage: [{id: a, uri: bin/../base}]");
    host.manifest("by-flag", "vmm_args: [--disk, 'path=base,image_type=raw']");

    let clone = host.start("clone", "");
    for writer in ["template", "by-flag"] {
        assert_has!(
            host.register(writer).fails(),
            "the VM clone (",
            "as the base of an overlay"
        );
    }
    // The lock also keeps out writers that the registry does not know, and still lets readers in.
    host.cli("run -d by-flag.yaml")
        .env("ODOROBO_STATE_DIR", "other-state")
        .fails();
    host.command("qemu-io -f raw base -c")
        .arg("write 0 512")
        .fails();
    host.command("qemu-img create -q -f qcow2 -F raw -b base second")
        .ok();
    drop(clone);

    assert_has!(
        host.register("template").exits(0).stderr,
        "also belongs to the VM clone ("
    );
    let _template = host.start("template", "");
    assert_has!(
        host.register("clone").fails(),
        "the base image ",
        "the VM template ("
    );
    assert_has!(
        host.register("clone")
            .env("ODOROBO_STATE_DIR", "other-state")
            .fails(),
        "another process is writing the base image"
    );
}

fn a_base_and_its_writer_never_run_together() {
    base_and_writer_exclude_each_other(&Host::idle());
}

fn a_copy_with_a_new_id_is_told_whose_disk_it_has() {
    let host = Host::idle();
    host.write("iso", vec![0; 4096]);
    for vm in ["original", "copy"] {
        host.manifest(
            vm,
            "storage: [{id: a, uri: disk, size: 1MiB}, {id: b, uri: iso, read_only: true}]",
        );
    }
    host.register("original").ok();
    let said = host.register("copy").exits(0).stderr;
    assert_has!(
        said,
        format!(
            "/disk also belongs to the VM original ({})",
            vm_id(&host, "original")
        )
    );
    assert!(!said.contains("/iso"), "{said}");
    host.cli("rm original").ok();
    assert_eq!(host.register("copy").exits(0).stderr, "");
}

fn a_base_is_judged_by_its_content() {
    let host = Host::idle();
    write_base(&host);
    host.manifest("vm", OVERLAY);
    host.register("vm").ok();
    let shell = |script: &str| host.command("sh -ec").arg(script).ok();

    shell("cp base kept; cp base new; mv new base");
    assert_eq!(host.register("vm").exits(0).stderr, "");

    // This changes the content of the base, and keeps its size and its modification time.
    shell("touch -r base times");
    overwrite(&host, "base", 3_000_001, b"x");
    shell("touch -r times base");
    assert_has!(
        host.register("vm").fails(),
        "/base has changed since ",
        "put the earlier image back"
    );
    assert_has!(
        host.cli("apply vm.yaml").ok(),
        "its next start would be refused"
    );

    host.manifest("new-id", OVERLAY);
    assert_has!(host.register("new-id").fails(), "/base has changed since ");

    shell("rm base");
    assert_has!(host.register("vm").fails(), "cannot open the base image");
    shell("cp kept base");
    host.register("vm").ok();
}

fn a_folder_moves_with_its_overlay_by_the_command_given() {
    let host = Host::idle();
    host.manifest("vm", &format!("boot: {{kernel: ../tiny.elf}}\n{OVERLAY}"));
    host.write("old/vm.yaml", host.read("vm.yaml"));
    host.write("old/base", vec![7; 1 << 20]);
    host.register("old/vm").ok();
    fs::rename(host.path("old"), host.path("new")).unwrap();

    let start = || host.register("new/vm").arg("--odorobo-adopt");
    let said = start().fails();
    let (_, command) = said.split_once("moved or copied: ").unwrap();
    host.command(command).ok();
    assert_eq!(start().exits(0).stderr, "");
    host.command("qemu-io new/overlay -c")
        .arg("read -P 7 0 4k")
        .ok();
}

fn an_overlay_made_anew_fits_its_new_base_even_if_the_start_fails() {
    let host = Host::idle();
    write_base(&host);
    host.manifest("vm", OVERLAY);
    host.register("vm").ok();
    overwrite(&host, "base", 0, b"newer");
    fs::remove_file(host.path("overlay")).unwrap();
    assert_has!(
        host.cli("run -d vm.yaml")
            .env("ODOROBO_VMM", "/bin/false")
            .fails(),
        "is gone; created"
    );
    host.register("vm").ok();
}

fn internal_snapshots_are_refused_with_commands_that_work() {
    let host = Host::idle();
    host.command("qemu-img create -q -f qcow2 disk 1M").ok();
    host.command("qemu-img snapshot -c monday disk").ok();
    host.manifest(
        "vm",
        "storage: [{id: a, uri: disk, format: qcow2, read_only: true}]",
    );
    host.register("vm").ok();
    host.manifest("vm", "vmm_args: [--disk, path=disk]");
    assert_has!(host.register("vm").fails(), "has internal snapshots (1)");

    host.manifest("vm", "storage: [{id: a, uri: disk, format: qcow2}]");
    let said = host.register("vm").fails();
    let (_, fix) = said.split_once("fix: ").unwrap();
    for step in fix.split("; ") {
        let (_, command) = step.split_once(": ").unwrap();
        host.command(&command.replace("NAME", "monday")).ok();
    }
    assert!(host.path("monday.qcow2").exists());
    host.register("vm").ok();
}

/// The vmm tier runs this with the real VMM too.
pub fn a_guest_writes_what_it_likes(host: &Host) {
    host.manifest(
        "vm",
        "cloud_init: {}\nstorage: [{id: a, uri: disk, size: 1MiB}]",
    );
    host.register("vm").ok();
    let seed = host.cli("seed vm.yaml -o -").exits(0).stdout;
    for bytes in [&b"\x1f\x8b\x08"[..], b"\xfd7zXZ\0", b"KDMV", &seed] {
        overwrite(host, "disk", 0, bytes);
        assert_has!(host.cli("run -d vm.yaml").exits(0).stderr, "warning: ");
        host.cli("stop --force vm").ok();
    }

    // On a host that has never run the VM, such a disk is refused unless the manifest states its
    // format.
    overwrite(host, "disk", 0, b"\x1f\x8b\x08");
    host.cli("rm vm").ok();
    assert_has!(
        host.register("vm").fails(),
        "is compressed",
        "write `format: raw`"
    );
    host.edit("vm.yaml", "size:", "format: raw, size:");
    host.cli("run -d vm.yaml").ok();
    host.cli("stop --force vm").ok();
    overwrite(host, "disk", 0, b"QFI\xfb");
    assert_has!(host.register("vm").exits(0).stderr, "is used as raw");
}

fn what_a_guest_writes_decides_no_start() {
    a_guest_writes_what_it_likes(&Host::idle());
}

fn a_restore_warns_of_a_disk_that_was_written_since() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: a, uri: disk, size: 1MiB}]");
    host.register("vm").ok();
    host.write("snapshot/config.json", host.cli("plan --json vm.yaml").ok());
    let restore = || {
        let restore = host
            .register("vm")
            .words("--restore source_url=file://snapshot");
        restore.exits(0).stderr
    };
    assert_eq!(restore(), "");
    let later = SystemTime::now() + Duration::from_secs(1);
    File::open(host.path("disk"))
        .unwrap()
        .set_modified(later)
        .unwrap();
    assert_has!(restore(), "/disk has been written since the snapshot");
}

//! Overlays, disk formats, volumes and firmware.

use std::path::Path;

use crate::rig::{Host, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        an_overlay_is_created_once_and_its_base_never_written,
        a_creation_that_fails_leaves_nothing,
        a_header_that_contradicts_the_manifest_is_refused,
        a_disk_has_one_writer,
        what_the_host_lacks_comes_with_its_fix;
        [Root, Native]
        firmware_is_found_under_upstreams_name_and_an_earlier_find_stays,
    ]
}

fn an_overlay_is_created_once_and_its_base_never_written() {
    let host = Host::idle();
    let base = "base".repeat(1 << 18);
    host.write("base, 1.raw", &base);
    host.manifest(
        "vm",
        "storage: [{id: a, uri: 'a:b.qcow2', base: 'base, 1.raw', size: 8MiB}]",
    );
    host.register("vm").ok();
    let info = host
        .command("qemu-img info --output=json ./a:b.qcow2")
        .json();
    assert_eq!(info["virtual-size"], 8 << 20);
    assert_eq!(info["backing-filename-format"], "raw");

    // What is written to the overlay survives the next start, even one that asks for another size.
    host.command("qemu-io ./a:b.qcow2 -c")
        .arg("write -P 7 0 4k")
        .ok();
    host.edit("vm.yaml", "8MiB", "9MiB");
    host.register("vm").ok();
    host.command("qemu-io ./a:b.qcow2 -c")
        .arg("read -P 7 0 4k")
        .ok();
    assert!(host.read("base, 1.raw") == base, "the base has changed");
}

fn a_creation_that_fails_leaves_nothing() {
    let host = Host::idle();
    host.write("disks/.keep", "");
    host.manifest(
        "vm",
        "storage: [{id: a, uri: disks/a, size: 1G}]\nvsock: {}",
    );
    host.script(
        "qemu-img",
        r#"echo half >"$5"; echo 'No space left' >&2; exit 1"#,
    );
    assert_has!(
        host.register("vm").fails(),
        "desired.storage[0]: qemu-img failed: No space left"
    );
    assert_eq!(files_below(&host.path("disks")), [host.path("disks/.keep")]);
    assert_eq!(host.cli("list --json").ok(), "[]\n");

    // Someone else creates the disk while ours is being made.
    host.script("qemu-img", r#"echo ours >"$5"; echo theirs >disks/a"#);
    assert_has!(host.register("vm").fails(), "File exists");
    assert_eq!(
        files_below(&host.path("disks")),
        [host.path("disks/.keep"), host.path("disks/a")]
    );
    assert_eq!(host.read("disks/a"), "theirs\n");
}

fn a_header_that_contradicts_the_manifest_is_refused() {
    let host = Host::idle();
    for image in [
        "raw raw 2M",
        "qcow2 plain 2M",
        "vmdk vmdk 2M",
        "qcow2 -F raw -b raw chained",
        "qcow2 -o data_file=data split 2M",
    ] {
        host.command("qemu-img create -f").words(image).ok();
    }
    for (disk, expected) in [
        ("uri: plain", "write `format: qcow2`"),
        ("uri: raw, format: qcow2", "write `format: raw`"),
        ("uri: vmdk", "qemu-img convert"),
        (
            "uri: chained, format: qcow2",
            "which the manifest does not name as its `base`",
        ),
        (
            "uri: chained, base: plain",
            "which the manifest does not name as its `base`",
        ),
        (
            "uri: split, format: qcow2",
            "keeps its data in another file",
        ),
        ("uri: new, base: chained", "has a backing file of its own"),
        (
            "uri: new, base: plain, size: 1MiB",
            "make `size` at least 2MiB",
        ),
        ("uri: bin/../plain, base: plain", "is the base image itself"),
        ("uri: bin", "cannot open the disk"),
    ] {
        host.manifest("vm", &format!("storage: [{{id: a, {disk}}}]"));
        assert_has!(
            host.register("vm").fails(),
            "vm.yaml:6:13: desired.storage[0]: ",
            expected
        );
    }
    assert!(!host.path("new").exists());
    assert!(!host.path("state").exists());
}

fn a_disk_has_one_writer() {
    let host = Host::idle();
    for vm in ["a", "b"] {
        host.manifest(vm, "storage: [{id: a, uri: disk, size: 1MiB}]");
    }
    let _a = host.start("a", "");
    assert_has!(
        host.register("b").fails(),
        "disk is in use by another process"
    );
    // The target of a migration shares its disks with the source.
    host.register("b").arg("--odorobo-incoming").ok();
}

fn what_the_host_lacks_comes_with_its_fix() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "storage: [{id: a, uri: 'rbd://none/a'}, {id: b, uri: 'iscsi://san.invalid/iqn.b/1'}]",
    );
    assert_has!(
        host.register("vm").fails(),
        "rbd device map none/a",
        "iscsiadm -m node -T iqn.b -p san.invalid:3260 --login"
    );

    host.manifest("vm", "boot: {}");
    let start = host.register("vm").run();
    if start.succeeded() {
        // A start may succeed only where this machine has firmware installed.
        let plan = host.cli("plan --json vm.yaml").json();
        let installed = plan["payload"]["firmware"].as_str().unwrap();
        assert!(Path::new(installed).is_file(), "{installed} is absent");
    } else {
        assert_has!(
            start.stderr,
            "there is no firmware at",
            "/var/lib/odorobo/CLOUDHV",
            "/usr/share/cloud-hypervisor/CLOUDHV",
            if cfg!(target_arch = "riscv64") {
                "boot.kernel"
            } else {
                "edk2/releases"
            }
        );
    }
    let firmware = if cfg!(target_arch = "x86_64") {
        "state/CLOUDHV.fd"
    } else {
        "state/CLOUDHV_EFI.fd"
    };
    host.write(firmware, "");
    let plan = host.cli("plan --json vm.yaml").json();
    assert_eq!(
        plan["payload"]["firmware"],
        host.path(firmware).to_str().unwrap()
    );
}

/// Cloud Hypervisor's packages install the firmware for x86_64 as `CLOUDHV_EFI.fd`, which among its
/// downloads is the name of the firmware for aarch64.
fn firmware_is_found_under_upstreams_name_and_an_earlier_find_stays() {
    let mut host = Host::idle();
    let _mounts = host.enter_mounts(
        "mount -t tmpfs none /usr/share
         mount -t tmpfs none /var/lib
         mkdir -p /usr/share/cloud-hypervisor /usr/share/cloudhv-efi-x86-64",
    );
    host.manifest("vm", "boot: {}");
    for path in [
        "/usr/share/cloud-hypervisor/CLOUDHV_EFI.fd",
        "/usr/share/cloudhv-efi-x86-64/CLOUDHV.fd",
    ] {
        host.command("touch").arg(path).ok();
        let plan = host.cli("plan --json vm.yaml").json();
        assert_eq!(plan["payload"]["firmware"], path);
    }
}

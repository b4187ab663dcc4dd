//! What blocks an import, and how the user resolves it.

use super::fixture::{complete_options, import, import_dropping, import_with};
use crate::Outcome::{Blocking, Dropped, Translated};

/// Checks that `name` is the config's only blocker, and that dropping it gives a valid manifest.
#[track_caller]
fn assert_blocks_until_dropped(config: &str, name: &str) {
    assert_eq!(import(config).keys(Blocking), [name]);
    let imported = import_dropping(config, name);
    assert!(imported.keys(Dropped).contains(&name));
    assert!(imported.desired().is_object());
}

#[test]
fn what_belongs_to_the_node_blocks() {
    assert_blocks_until_dropped("hostpci15: 01:00", "hostpci15");
    assert_blocks_until_dropped("usb0: host=1-2", "usb0");
    assert_blocks_until_dropped("serial1: /dev/ttyS0", "serial1");
    assert_blocks_until_dropped("tpmstate0: thin:vm-7-disk-1", "tpmstate0");
    assert_blocks_until_dropped("cdrom: cdrom,media=cdrom", "ide2");
}

#[test]
fn a_guest_that_must_not_or_cannot_run_here_blocks() {
    assert_blocks_until_dropped("lock: backup", "lock");
    assert_blocks_until_dropped("template: 1", "template");
    assert_blocks_until_dropped("arch: aarch64", "arch");
}

#[test]
fn an_unknown_key_or_an_invalid_value_blocks() {
    assert_blocks_until_dropped("memroy: 1024", "memroy");
    assert_blocks_until_dropped("scsi31: thin:vm-7-disk-0", "scsi31");
    assert_blocks_until_dropped("name: my shop", "name");
    assert_blocks_until_dropped("memory: 2G", "memory");
    assert_blocks_until_dropped("cores: 2\nvcpus: 3", "vcpus");
    assert_blocks_until_dropped("sockets: 8192\ncores: 8192", "cores");
    assert_blocks_until_dropped("smbios1: uuid=1", "smbios1");
    assert_blocks_until_dropped("smbios1: oem_strings=x", "smbios1");
}

#[test]
fn a_drive_that_cannot_be_used_safely_blocks() {
    assert_blocks_until_dropped("scsi0: thin:base-7-disk-0", "scsi0");
    assert_blocks_until_dropped("scsi0: gone:vm-7-disk-0", "scsi0");
    assert_blocks_until_dropped("scsi0: thin:vm-7-disk-0\nscsi1: thin:vm-7-disk-0", "scsi1");
    assert_blocks_until_dropped("scsi0: thin:vm-7-disk-0,snapshot=1", "scsi0.snapshot");
    assert_blocks_until_dropped("scsi0: thin:vm-7-disk-0,novel=1", "scsi0.novel");
    assert_blocks_until_dropped("ide2: thin:vm-8-cloudinit,media=cdrom", "ide2");
}

#[test]
fn a_nic_that_would_land_on_another_network_blocks() {
    let nic = "net0: virtio=02:00:00:00:00:01";
    assert_blocks_until_dropped(nic, "net0");
    assert_blocks_until_dropped(&format!("{nic},bridge=br0,trunks=2;3"), "net0.trunks");
    assert_blocks_until_dropped(&format!("{nic},bridge=br0,link_down=1"), "net0.link_down");
}

#[test]
fn a_serial_number_that_sets_the_instance_id_blocks() {
    // The serial is `ds=nocloud;i=a`.
    let config = "smbios1: base64=1,serial=ZHM9bm9jbG91ZDtpPWE=";
    assert_blocks_until_dropped(config, "smbios1.serial");
}

#[test]
fn qemu_arguments_other_than_a_valid_vsock_device_block() {
    assert_blocks_until_dropped("args: -cpu host", "args");
    assert_blocks_until_dropped("args: -device vhost-vsock-pci,guest-cid=2", "args");
    assert_blocks_until_dropped(
        "args: -device vhost-vsock-pci,guest-cid=9 -cpu host",
        "args.other",
    );
}

#[test]
fn seabios_blocks_until_uefi_is_assumed() {
    let mut not_assumed = complete_options();
    not_assumed.assume_uefi = false;
    for config in ["name: a", "bios: seabios"] {
        assert_eq!(import_with(config, &not_assumed).keys(Blocking), ["bios"]);
        assert!(import(config).keys(Translated).contains(&"bios"));
    }

    let with_ovmf = import_with("bios: ovmf", &not_assumed);
    assert_eq!(with_ovmf.keys(Translated), ["bios"]);
    assert_eq!(with_ovmf.report.blockers(), 0);
}

#[test]
fn a_value_of_blanks_alone_is_no_blocker() {
    let plain = import("name: a").desired();
    for line in [
        "tags:  ",
        "tags:\t\r",
        "tags:",
        "description: ",
        "cores:  ",
        "net0: ",
        "novel: ",
    ] {
        let imported = import(&format!("name: a\n{line}\n"));
        assert_eq!(imported.desired(), plain, "{line:?}");
    }
    assert_eq!(import("cores: 2\ncores: \n").keys(Dropped), ["cores"]);
}

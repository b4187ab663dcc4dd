//! Runs one test within a QEMU guest, whose kernel has KVM, VLANs and all else that a test may need.
//!
//! This program, the programs under test, the VMM and the inner guests reach it on a disk.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Cmd, Need, Test, guests, needs, programs};

const INSIDE: &str = "ODOROBO_TEST_INSIDE";

pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

fn init(test: &Test) -> String {
    let patched = std::env::var("ODOROBO_TEST_PATCHED")
        .map(|_| "ODOROBO_TEST_PATCHED=1")
        .unwrap_or_default();
    format!(
        "#!/bin/sh
export PATH=/usr/sbin:/usr/bin HOME=/root {INSIDE}=1 ODOROBO_TEST_PROGRAMS=/mnt/programs ODOROBO_TEST_CACHE=/mnt {patched}
export ODOROBO_TEST_VMM_{arch}=/mnt/vmm ODOROBO_TEST_FIRMWARE=/mnt/firmware
mount -t proc proc /proc; mount -t sysfs sys /sys; mkdir -p /dev/shm /dev/pts; mount -t devpts pts /dev/pts
for folder in /dev/shm /tmp /run; do mount -t tmpfs tmpfs $folder; done
ln -s /proc/self/fd /dev/fd; ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout
modprobe -qa kvm kvm_amd tun bridge
/mnt/programs/integration --exact {name} --nocapture
echo o >/proc/sysrq-trigger; sleep 60
",
        arch = ARCH.to_uppercase(),
        name = test.name(),
    )
}

fn pack(test: &Test, kit: &Path) {
    let copy = |from: &Path, to: &str| {
        fs::create_dir_all(kit.join(to).parent().unwrap()).unwrap();
        Cmd::new("cp")
            .arg("--sparse=always")
            .arg(from)
            .arg(kit.join(to))
            .ok();
    };
    copy(&std::env::current_exe().unwrap(), "programs/integration");
    ["cloud-hypervisor", "ch-odorobo"]
        .iter()
        .for_each(|name| copy(&programs().join(name), &format!("programs/{name}")));
    let mut images = vec![("busybox", "kernel"), ("busybox", "initramfs")];
    images.extend(
        test.needs
            .contains(&Need::Debian)
            .then_some(("debian", "root.img")),
    );
    if test.needs.contains(&Need::Firmware) {
        images.push(("cloud", "cloud.qcow2"));
        copy(&needs::installed_firmware().unwrap(), "firmware");
    }
    images
        .iter()
        .for_each(|(kind, name)| copy(&guests::build(kind).join(name), &format!("{ARCH}/{name}")));
    if let Some(vmm) = needs::installed_vmm().filter(|_| test.needs.contains(&Need::Nested)) {
        ["cloud-hypervisor", "ch-remote"]
            .iter()
            .for_each(|name| copy(&vmm.join(name), &format!("vmm/{name}")));
    }
    fs::write(kit.join("init"), init(test)).unwrap();
    fs::set_permissions(kit.join("init"), fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn run(test: &Test) {
    let (images, work) = (
        guests::build("debian").display().to_string(),
        tempfile::tempdir().unwrap(),
    );
    let [kit, disk, log] = ["kit", "kit.img", "console.log"].map(|name| work.path().join(name));
    pack(test, &kit);
    Cmd::new("/sbin/mkfs.ext4")
        .words("-q -O ^has_journal -d")
        .arg(&kit)
        .arg(&disk)
        .arg("4G")
        .ok();

    let (machine, console) = match ARCH {
        "aarch64" => (
            "-machine virt,virtualization=on,gic-version=3 -cpu max,pauth-impdef=on",
            "ttyAMA0",
        ),
        "riscv64" => ("-machine virt,aia=aplic-imsic -cpu rva23s64", "ttyS0"),
        _ => ("-machine q35 -cpu max", "ttyS0"),
    };
    let mut qemu = Cmd::new("timeout").words(&format!(
        "3600 qemu-system-{ARCH} {machine} -accel tcg -m 3G"
    ));
    qemu = qemu
        .words("-nodefaults -display none -no-reboot -serial")
        .arg(format!("file:{}", log.display()));
    qemu = qemu
        .arg("-kernel")
        .arg(format!("{images}/kernel"))
        .arg("-initrd")
        .arg(format!("{images}/initramfs"));
    qemu = qemu.arg("-append").arg(format!(
        "console={console} panic=-1 quiet mitigations=off root=/dev/vda kit=/dev/vdb"
    ));
    for (id, file) in [
        ("root", format!("{images}/root.img,snapshot=on")),
        ("kit", format!("{},cache=unsafe", disk.display())),
    ] {
        qemu = qemu
            .arg("-drive")
            .arg(format!("if=none,id={id},format=raw,file={file}"));
        qemu = qemu
            .arg("-device")
            .arg(format!("virtio-blk-pci,drive={id}"));
    }
    let console = qemu.run().text() + &String::from_utf8_lossy(&fs::read(log).unwrap_or_default());
    assert!(
        console.contains("1 passed; 0 failed"),
        "in the outer guest:\n{console}"
    );
}

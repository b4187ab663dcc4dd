//! Runs one test within an *outer guest*: a QEMU guest whose kernel has KVM, VLANs and all else
//! that a test may need.
//!
//! The guest gets a second disk, the *kit*, which it mounts at `/mnt`. That holds this program, the
//! programs under test, the VMM, and the guests that the test boots in turn.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::command::Cmd;
use super::environment::{
    IN_OUTER_GUEST, PROGRAM_NAMES, VMM_PROGRAM_NAMES, installed_firmware, installed_vmm,
    is_vmm_patched, programs,
};
use super::guests;
use super::needs::Need;
use super::test::Test;

const TIME_LIMIT_SECONDS: u32 = 3600;
const MEMORY_SIZE: &str = "3G";
const KIT_SIZE: &str = "4G";

/// QEMU now and then loses a timer's interrupt while an inner guest runs. If that guest is spinning
/// for its other vCPU, only a further tick gets the outer guest going again.
const PERIODIC_TICK: &str = "nohz=off highres=off";

pub fn run(test: &Test) {
    let images = guests::build("debian");
    let work = tempfile::tempdir().unwrap();
    let kit_folder = work.path().join("kit");
    let kit_disk = work.path().join("kit.img");
    let console_log = work.path().join("console.log");

    fill_kit(test, &kit_folder);
    Cmd::new("/sbin/mkfs.ext4")
        .words("-q -O ^has_journal -d")
        .arg(&kit_folder)
        .arg(&kit_disk)
        .arg(KIT_SIZE)
        .ok();

    let qemu_output = qemu(&images, &kit_disk, &console_log).run().text();
    let Ok(console) = fs::read(console_log) else {
        panic!("QEMU did not start:\n{qemu_output}");
    };
    let console = String::from_utf8_lossy(&console);
    assert!(
        console.contains("1 passed; 0 failed"),
        "in the outer guest:\n{qemu_output}{console}"
    );
}

fn fill_kit(test: &Test, kit: &Path) {
    let kit_programs = kit.join("programs");
    copy(
        &std::env::current_exe().unwrap(),
        &kit_programs.join("integration"),
    );
    for name in PROGRAM_NAMES {
        copy(&programs().join(name), &kit_programs.join(name));
    }

    let copy_image = |kind, name| copy(&guests::build(kind).join(name), &kit.join(ARCH).join(name));
    copy_image("busybox", "kernel");
    copy_image("busybox", "initramfs");
    if test.needs.contains(&Need::Debian) {
        copy_image("debian", "root.img");
    }
    if test.needs.contains(&Need::Stock) {
        for name in ["stock-13/kernel", "stock-13/initramfs", "stock-13/root.img"] {
            copy_image("stock-13", name);
        }
    }
    if test.needs.contains(&Need::Firmware) {
        copy_image("cloud", "cloud.qcow2");
        copy(&installed_firmware().unwrap(), &kit.join("firmware"));
    }
    if test.needs.contains(&Need::Nested) {
        let vmm = installed_vmm().unwrap();
        for name in VMM_PROGRAM_NAMES {
            copy(&vmm.join(name), &kit.join("vmm").join(name));
        }
    }

    let init = kit.join("init");
    fs::write(&init, init_script(test)).unwrap();
    fs::set_permissions(&init, fs::Permissions::from_mode(0o755)).unwrap();
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    Cmd::new("cp").arg("--sparse=always").arg(from).arg(to).ok();
}

/// The outer guest's first process, which runs the test and then powers off.
fn init_script(test: &Test) -> String {
    let name = test.name();
    let arch = ARCH.to_uppercase();
    let patched = if is_vmm_patched() {
        "ODOROBO_TEST_PATCHED=1"
    } else {
        ""
    };
    format!(
        "#!/bin/sh
export PATH=/usr/sbin:/usr/bin HOME=/root {IN_OUTER_GUEST}=1 {patched}
export ODOROBO_TEST_PROGRAMS=/mnt/programs ODOROBO_TEST_CACHE=/mnt
export ODOROBO_TEST_VMM_{arch}=/mnt/vmm ODOROBO_TEST_FIRMWARE=/mnt/firmware
mount -t proc proc /proc
mount -t sysfs sys /sys
mkdir -p /dev/shm /dev/pts
mount -t devpts pts /dev/pts
for folder in /dev/shm /tmp /run; do mount -t tmpfs tmpfs $folder; done
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
modprobe -qa kvm kvm_amd tun bridge
/mnt/programs/integration --exact {name} --nocapture
echo o >/proc/sysrq-trigger
sleep 60
"
    )
}

fn qemu(images: &Path, kit_disk: &Path, console_log: &Path) -> Cmd {
    let (machine, cpu, console) = match ARCH {
        "aarch64" => (
            "virt,virtualization=on,gic-version=3",
            "max,pauth-impdef=on",
            "ttyAMA0",
        ),
        "riscv64" => ("virt,aia=aplic-imsic", "rva23s64", "ttyS0"),
        _ => ("q35", "max", "ttyS0"),
    };
    let cmdline = format!(
        "console={console} panic=-1 quiet mitigations=off {PERIODIC_TICK} root=/dev/vda kit=/dev/vdb"
    );
    let root_drive = format!(
        "if=none,id=root,format=raw,file={},snapshot=on",
        images.join("root.img").display()
    );
    let kit_drive = format!(
        "if=none,id=kit,format=raw,file={},cache=unsafe",
        kit_disk.display()
    );

    let mut qemu = Cmd::new("timeout");
    qemu.command
        .arg(TIME_LIMIT_SECONDS.to_string())
        .arg(format!("qemu-system-{ARCH}"))
        .args(["-machine", machine])
        .args(["-cpu", cpu])
        .args(["-accel", "tcg"])
        .args(["-m", MEMORY_SIZE])
        .args(["-nodefaults", "-no-reboot"])
        .args(["-display", "none"])
        .args(["-serial", &format!("file:{}", console_log.display())])
        .args(["-kernel", &format!("{}/kernel", images.display())])
        .args(["-initrd", &format!("{}/initramfs", images.display())])
        .args(["-append", &cmdline])
        .args(["-drive", &root_drive])
        .args(["-device", "virtio-blk-pci,drive=root"])
        .args(["-drive", &kit_drive])
        .args(["-device", "virtio-blk-pci,drive=kit"]);
    qemu
}

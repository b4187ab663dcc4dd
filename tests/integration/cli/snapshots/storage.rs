//! Snapshots on storage of each kind: a full filesystem, one with reflinks, and block devices.

use std::fs;

use super::disks::{copy_of, host_with_disks, snapshot_names, versions, write_version};
use crate::rig::{Host, Process, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native]
        space_is_checked_first,
        a_filesystem_that_fills_meanwhile_loses_nothing;
        [OwnKernel] xfs_gives_reflinks_and_a_block_device_needs_a_command;
    ]
}

/// Writes data to the start of a file.
fn fill(host: &Host, file: &str, mebibytes: u32) {
    let dd = format!("dd if=/dev/urandom of={file} bs=1M count={mebibytes} conv=notrunc");
    host.command(&dd).ok();
}

/// Makes the folder `pool` a file system of this size, which only the host's commands see. It lasts
/// as long as the result.
fn mount_small_pool(host: &mut Host, size: &str) -> Process {
    let pool = host.path("pool");
    fs::create_dir(&pool).unwrap();
    host.enter_mounts(&format!(
        "mount -t tmpfs -o size={size} none {}",
        pool.display()
    ))
}

fn space_is_checked_first() {
    let mut host = Host::idle();
    let _mounts = mount_small_pool(&mut host, "10M");
    host.manifest("vm", "storage: [{id: a, uri: pool/disk, size: 1GiB}]");
    host.register("vm").ok();
    fill(&host, "pool/disk", 4);
    // The copy goes beside its disk, and not to the state folder's filesystem.
    host.cli("snapshot create vm one").ok();
    for command in ["create vm two", "create vm --to pool/b", "restore vm one"] {
        let refusal = host.cli("snapshot").words(command).fails();
        assert_has!(refusal, "not enough space in", "/pool");
    }
    host.cli("snapshot create vm --to elsewhere").ok();
    host.cli("snapshot rm vm one").ok();
    assert_eq!(host.command("ls -A pool").ok(), "disk\n");
}

fn a_filesystem_that_fills_meanwhile_loses_nothing() {
    let mut host = host_with_disks("");
    let _mounts = mount_small_pool(&mut host, "9M");
    let _vmm = host.start("vm", "");
    let create = host.cli("snapshot create vm --to pool/backup --exec");
    let refusal = create.arg("cat /dev/zero >pool/filler; true").fails();
    assert_has!(refusal, "error: ", "pool/backup", "No space left", "fix: ");
    assert_eq!(host.command("ls -A pool").ok(), "filler\n");
    assert_eq!(host.vm_info("vm")["state"], "Running");
    host.cli("stop vm").ok();
    write_version(&host, 2);
    assert_eq!(versions(&host), [2, 2]);
    assert!(files_below(&host.path("state/snapshots")).is_empty());
}

/// These two cases share a test because both need loop devices, and so the boot of an outer guest.
fn xfs_gives_reflinks_and_a_block_device_needs_a_command() {
    let host = Host::idle();
    host.command("modprobe -a loop xfs").ok();
    xfs_gives_reflinks(&host);
    a_block_device_needs_a_command(&Host::idle());
}

fn xfs_gives_reflinks(host: &Host) {
    let setup = "truncate -s 400M xfs; mkfs.xfs -q xfs; mkdir pool; mount xfs pool";
    host.command("sh -ec").arg(setup).ok();
    host.manifest("vm", "storage: [{id: a, uri: pool/disk, size: 1GiB}]");
    host.register("vm").ok();
    fill(host, "pool/disk", 2);
    let before = host.command("head -c 2M pool/disk").exits(0).stdout;
    let snapshot = host.cli("snapshot create vm one --json").json();
    assert_eq!(snapshot["reflinks"], true);
    let extents = host.command("filefrag -v").arg(copy_of(&snapshot, 0)).ok();
    assert_has!(extents, "shared");

    fill(host, "pool/disk", 1);
    host.cli("snapshot restore vm one").ok();
    assert!(host.command("head -c 2M pool/disk").exits(0).stdout == before);
    assert_has!(host.command("filefrag -v pool/disk").ok(), "shared");
    host.command("umount pool").ok();
}

fn a_block_device_needs_a_command(host: &Host) {
    host.write("volume", vec![1; 1 << 20]);
    let device = host.command("losetup --find --show volume").ok();
    let device = device.trim_end();
    host.manifest("vm", &format!("storage: [{{id: a, uri: {device}}}]"));
    let _vmm = host.start("vm", "");
    let refusal = host.cli("snapshot create vm").fails();
    assert_has!(refusal, device, "is a block device", "--exec");
    assert!(snapshot_names(host).is_empty());

    let keep = "cp $ODOROBO_DEVICES $ODOROBO_VM_NAME@$ODOROBO_SNAPSHOT";
    host.cli("snapshot create vm one --exec").arg(keep).ok();
    host.cli("stop vm").ok();
    fs::write(device, "later").unwrap();
    assert_has!(host.cli("snapshot restore vm one").fails(), device);
    let roll_back = "cp $ODOROBO_VM_NAME@$ODOROBO_SNAPSHOT $ODOROBO_DEVICES";
    host.cli("snapshot restore vm one --exec")
        .arg(roll_back)
        .ok();
    assert!(fs::read(device).unwrap() == vec![1; 1 << 20]);
    assert_has!(host.cli("snapshot rm vm one").exits(0).stderr, device);
}

//! A VM with an overlay and a raw disk. The first byte of each is its *version*, which a test can
//! set and read to tell which state of the disk it has.

use serde_json::Value;

use crate::cli::set_up::host_with_release;
use crate::rig::Host;

pub const STORAGE: &str = "storage:
  - {id: root, uri: root.qcow2, base: base.raw}
  - {id: data, uri: data.raw, size: 64MiB}";
pub const DISKS: [&str; 2] = ["root.qcow2", "data.raw"];

/// Every byte of the base is this.
const BASE_BYTE: u8 = 0xba;
const BASE_BYTES: usize = 1 << 20;

/// A host with the stopped VM `vm`, whose disks are at version 1. `lines` are added to its
/// manifest.
pub fn host_with_disks(lines: &str) -> Host {
    let host = host_with_release(54);
    host.manifest("vm", &format!("{STORAGE}\n{lines}"));
    create_disks(&host);
    host
}

pub fn create_disks(host: &Host) {
    write_base(host);
    host.register("vm").ok();
    write_version(host, 1);
}

pub fn write_base(host: &Host) {
    host.write("base.raw", vec![BASE_BYTE; BASE_BYTES]);
}

fn format_of(disk: &str) -> &str {
    disk.rsplit('.').next().unwrap()
}

/// Fills the first block of each disk with this byte.
pub fn write_version(host: &Host, version: u8) {
    for disk in DISKS {
        host.command(&format!("qemu-io -f {} {disk} -c", format_of(disk)))
            .arg(format!("write -P {version} 0 4k"))
            .ok();
    }
}

/// The version of each disk. The overlay must also show its base.
#[track_caller]
pub fn versions(host: &Host) -> [u8; 2] {
    DISKS.map(|disk| {
        let bytes = start_of(host, disk);
        if disk == "root.qcow2" {
            assert_eq!(bytes[4096], BASE_BYTE);
        }
        bytes[0]
    })
}

/// The first two blocks that a guest would read from this image.
#[track_caller]
pub fn start_of(host: &Host, image: &str) -> Vec<u8> {
    // qemu-img does not open a file that a VMM has locked.
    host.command("cp").arg(image).arg("unlocked").ok();
    host.command("qemu-img dd -U bs=4096 count=2 if=unlocked of=start.bin -f")
        .arg(format_of(image))
        .ok();
    std::fs::read(host.path("start.bin")).unwrap()
}

pub fn snapshot_names(host: &Host) -> Vec<String> {
    let Value::Array(listed) = host.cli("snapshot list vm.yaml --json").json() else {
        panic!("the list is no array");
    };
    let name_of = |snapshot: &Value| snapshot["name"].as_str().unwrap().to_owned();
    listed.iter().map(name_of).collect()
}

/// The copy of the disk with this index, from the JSON of a snapshot.
pub fn copy_of(snapshot: &Value, index: usize) -> &str {
    snapshot["disks"][index]["file"].as_str().unwrap()
}

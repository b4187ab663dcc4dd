//! Starts VMs to migrate, and checks where a VM is afterwards.

use crate::cli::snapshots::disks::{STORAGE, create_disks};
use crate::rig::{Host, Pair};

const DEVICES: &str = "networks: [{id: lan, bridge: br0}]
cloud_init: {user_data: '#!/seed'}
vsock: {}";

/// Runs `vm` on the source, with a disk that both hosts have.
pub fn start_with_shared_disk(pair: &Pair) {
    let storage = "storage: [{id: a, uri: shared/disk.raw, size: 1MiB}]";
    pair.manifest(&format!("{storage}\n{DEVICES}"));
    pair.source.cli("run --detach vm.yaml").ok();
}

/// Runs `vm` on the source, with an overlay and a raw disk that only it has.
pub fn start_with_local_disks(pair: &Pair) {
    pair.manifest(&format!("{STORAGE}\n{DEVICES}"));
    create_disks(&pair.source);
    pair.source.cli("run --detach vm.yaml").ok();
}

/// Whether the guest of `vm` runs on this host, and is not paused.
pub fn runs_on(host: &Host) -> bool {
    let listed = host.cli("list --json").json();
    listed[0]["observed"]["status"] == "running" && host.vm_info("vm")["state"] == "Running"
}

/// Fails unless `vm` runs on `to`, and `from` has released it and will not start it.
#[track_caller]
pub fn assert_moved(from: &Host, to: &Host) {
    assert!(runs_on(to));
    assert_has!(to.cli("apply vm.yaml").ok(), "up to date");
    assert_has!(from.cli("run --detach vm.yaml").fails(), "has moved to");
    assert_is_bare(from);
}

/// Fails if the host has a VM in its registry, or a tap.
#[track_caller]
pub fn assert_is_bare(host: &Host) {
    assert_eq!(host.cli("list --json").json(), serde_json::json!([]));
    assert_eq!(host.command("ip -brief link show type tun").ok(), "");
}

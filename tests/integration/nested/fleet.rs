//! `sync` with the stock VMM. The tiny guest never shuts down, so the VMs that are rolled and
//! pruned are created without booting.

use crate::cli::fleet::folder::{SHARED, statuses, write_fleet, write_vm};
use crate::cli::set_up::ONE_BRIDGE;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Nested, Native] sync_starts_changes_rolls_and_prunes]
}

/// Puts an image into the store by hand, since the outer guest has no curl. Returns its digest.
fn store_image(host: &Host, byte: u8) -> String {
    host.write("image", vec![byte; 1 << 20]);
    let digest = host.command("sha256sum image").ok()[..64].to_owned();
    host.write(&format!("state/images/{digest}"), vec![byte; 1 << 20]);
    digest
}

fn sync_starts_changes_rolls_and_prunes() {
    enter_network(ONE_BRIDGE);
    let host = Host::stock();
    host.script("curl", "exit 1");
    let first = store_image(&host, 1);
    let shared = format!(
        "storage: [{{id: root, base: {{url: 'http://127.0.0.1/', sha256: '{first}'}}}}]
networks: [{{id: lan, bridge: br0, ip: {{dhcp4: true}}}}]
cloud_init: {{}}
vsock: {{}}"
    );
    write_fleet(&host, &shared, &["a", "b", "c", "d"]);
    write_vm(&host, "e", "vmm_args: [--landlock]");
    write_vm(&host, "f", "boot: {start: false}");
    assert_has!(host.cli("sync fleet").ok(), "6 VMs: 6 changed");
    assert_eq!(host.cli("sync fleet").ok(), "6 VMs: 6 unchanged\n");

    write_vm(&host, "a", "storage: [{id: data, size: 1MiB}]");
    write_vm(
        &host,
        "f",
        "boot: {start: false}\ncompute: {memory_bytes: 128MiB}",
    );
    assert_has!(
        host.cli("sync fleet --restart").ok(),
        "a: changed",
        "f: restarted"
    );
    assert_has!(host.remote("a", "info").ok(), "data.img");
    assert_eq!(host.vm_info("f")["config"]["memory"]["size"], 128 << 20);

    host.command("rm fleet/f.yaml").ok();
    assert_has!(host.cli("sync fleet --prune").ok(), "f: pruned");
    host.command("rm fleet/d.yaml").ok();
    assert_has!(
        host.cli("sync fleet --prune --timeout 2s").fails(),
        "did not shut down in time"
    );
    assert_eq!(statuses(&host).matches("running").count(), 5);

    // Under Landlock, a reboot must be let into the image that the disk really lies on.
    host.edit(SHARED, &first, &store_image(&host, 2));
    host.cli("restart --force e").ok();
    host.remote("e", "reboot").ok();
    assert_eq!(host.vm_info("e")["state"], "Running");
}

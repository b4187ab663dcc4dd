//! What is pending for a guest's SSH keys while it cannot be reached. `guest::keys` has real
//! guests.

use super::look::{edits, in_state};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        without_an_agent_only_the_user_can_settle_keys,
        only_a_key_that_has_left_the_whole_manifest_is_revoked,
        a_new_instance_id_brings_new_keys;
        [PowerButton] a_revocation_stays_pending_over_a_reboot_a_stop_and_a_start;
    ]
}

const ANN: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ann";
const BEN: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBB ben";
const AGENT: &str = "vsock: {agent: {}}";
const LIVE: &str = "--live --timeout 50ms";

fn write_manifest(host: &Host, cloud_init: &str, more: &str) {
    let disk = "storage: [{id: root, uri: root, size: 1MiB}]";
    host.manifest(
        "vm",
        &format!("{disk}\ncloud_init: {{{cloud_init}}}\n{more}"),
    );
}

fn start_with_ann(more: &str) -> Host {
    let host = Host::idle();
    write_manifest(&host, &format!("ssh_authorized_keys: [{ANN}]"), more);
    host.cli("run --detach vm.yaml").ok();
    host
}

fn a_revocation_stays_pending_over_a_reboot_a_stop_and_a_start() {
    let host = start_with_ann(AGENT);
    write_manifest(&host, "apply_mode: reboot", AGENT);
    let assert_pending = |flags| {
        let pending = in_state(&edits(&host, flags, 3), "pending");
        assert_eq!(pending.len(), 1, "{pending:?}");
        assert_has!(pending[0], "live revoke SHA256:", "(ann)");
    };
    assert_pending(LIVE);
    assert_eq!(host.observed("vm")["reboot_required"], false);
    for command in ["info vm", "stop vm", "run --detach vm"] {
        host.cli(command).ok();
        assert_has!(
            host.cli("list").exits(0).stderr,
            "live (ssh_authorized_keys)"
        );
        assert_has!(
            host.cli("apply vm").exits(3).text(),
            "still has access",
            "(ann)"
        );
        assert_pending(LIVE);
    }
    host.order("vm", "vm.reboot");
    assert_pending("");
    assert_eq!(
        host.cli("apply vm --forget-removed-keys").ok(),
        "vm is up to date\n"
    );
}

fn without_an_agent_only_the_user_can_settle_keys() {
    let host = start_with_ann("");
    host.edit("vm.yaml", ANN, BEN);
    let output = host.cli("apply vm --live").exits(3).text();
    assert_has!(
        output,
        "never: ssh_authorized_keys: add",
        "has no agent",
        "--forget-removed-keys"
    );
    host.cli("apply vm --forget-removed-keys").ok();
    assert_eq!(host.cli("apply vm --live").ok(), "vm is up to date\n");
}

fn only_a_key_that_has_left_the_whole_manifest_is_revoked() {
    let host = start_with_ann(AGENT);
    let revokes = || {
        let output = host.cli("apply vm").words(LIVE).exits(3).text();
        let lines = output.lines().filter(|line| line.starts_with("live: ssh"));
        lines.collect::<String>()
    };
    write_manifest(
        &host,
        &format!(r##"user_data: "#cloud-config\nssh_authorized_keys: [{ANN}, {BEN}]""##),
        AGENT,
    );
    assert_eq!(revokes(), "");
    assert_has!(
        host.cli("apply vm").exits(3).text(),
        "not revoked while a payload has it"
    );

    // Without `cloud_init`, the manifest says nothing about keys.
    host.edit("vm.yaml", "cloud_init:", "# cloud_init:");
    assert_eq!(revokes(), "");

    // Only Ann's key is revoked. Ben's was only ever in a payload, which may have put it anywhere.
    write_manifest(&host, "", AGENT);
    assert_eq!(revokes().matches("SHA256:").count(), 1);
    assert_has!(revokes(), "(ann)");
}

fn a_new_instance_id_brings_new_keys() {
    let host = start_with_ann("");
    write_manifest(
        &host,
        &format!("on_change: reprovision, ssh_authorized_keys: [{ANN}, {BEN}]"),
        "",
    );
    assert_has!(
        host.cli("apply vm --live").exits(3).text(),
        "reboot: ssh_authorized_keys: add"
    );
    host.order("vm", "vm.reboot");
    assert_eq!(host.cli("apply vm --live").ok(), "vm is up to date\n");
}

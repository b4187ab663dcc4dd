//! What real cloud-init does with an edited seed.
//!
//! These steps continue with the VM `007` that `four_files::boot_and_check` leaves running.

use super::four_files::assert_answers_across_the_bridge;
use crate::rig::{Host, eventually};

/// The code with which `apply` says that the VM needs a reboot.
const REBOOT_REQUIRED: i32 = 3;

/// Edits the user-data, and has the guest reboot itself. Only what cloud-init does at every boot
/// may run again.
pub fn an_edit_keeps_the_instance(host: &Host) {
    let old_key = host_key(host);
    host.edit(
        "007.yaml",
        "runcmd: [touch /root/runcmd]",
        "runcmd: [touch /root/runcmd2]\n      bootcmd: [touch /root/bootcmd]",
    );
    assert_has!(
        host.cli("doctor 007").fails(),
        "the manifest has changed since"
    );
    assert_has!(
        host.cli("apply 007.yaml").exits(REBOOT_REQUIRED).text(),
        "host keys are kept",
        "reboot required"
    );
    assert_has!(
        host.cli("doctor 007").fails(),
        "the guest has not booted with the staged seed"
    );

    // The delay lets the agent reply before the guest goes down.
    host.exec(
        "007",
        "systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot",
    );
    eventually("the guest has rebooted", || {
        let observed = host.observed("007");
        observed["reboot_required"] == false && observed["status"] == "running"
    });
    host.await_cloud_init("007");
    assert_eq!(files_made_by_commands(host), "bootcmd\nruncmd");
    assert_eq!(host_key(host), old_key);
    assert_has!(
        host.cli("doctor 007").ok(),
        "ran at an earlier boot with this id"
    );
    assert_answers_across_the_bridge();
}

/// Follows `an_edit_keeps_the_instance`. With `on_change: reprovision`, the edited `runcmd` does
/// run.
pub fn reprovisioning_makes_a_new_instance(host: &Host) {
    let old_key = host_key(host);
    host.edit(
        "007.yaml",
        "cloud_init:",
        "cloud_init:\n    on_change: reprovision",
    );
    assert_has!(
        host.cli("apply 007.yaml --reboot --timeout 20m").ok(),
        "host keys will be replaced",
        "rebooted on the new seed"
    );
    host.await_cloud_init("007");
    assert_eq!(files_made_by_commands(host), "bootcmd\nruncmd\nruncmd2");
    assert_ne!(host_key(host), old_key);
    assert_has!(host.cli("doctor 007").ok(), "ran at this boot");
}

fn files_made_by_commands(host: &Host) -> String {
    host.exec("007", "cd /root; ls *cmd*")
}

fn host_key(host: &Host) -> String {
    let key = host.exec("007", "cat /etc/ssh/ssh_host_ed25519_key.pub");
    assert_has!(key, "ssh-ed25519 AAAA");
    key
}

//! What real cloud-init does with an edited seed. It continues with the VM of `seed::applies_all_four_files`.

use super::seed::assert_answers_across_the_bridge;
use crate::rig::{Host, eventually};

const HOST_KEY: &str = "cat /etc/ssh/ssh_host_ed25519_key.pub";

/// Edits user-data, and has the guest reboot by its own command.
pub fn keep(host: &Host) -> String {
    let key = host.exec("007", HOST_KEY);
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
        host.cli("apply 007.yaml").exits(3).text(),
        "host keys are kept",
        "reboot required"
    );
    assert_has!(
        host.cli("doctor 007").fails(),
        "the guest has not booted with the staged seed"
    );
    host.exec(
        "007",
        "systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot",
    );
    eventually("the guest has rebooted", || {
        host.observed("007")["reboot_required"] == false
            && host.observed("007")["status"] == "running"
    });
    host.await_cloud_init("007");
    assert_eq!(
        host.exec("007", &format!("cd /root; ls *cmd*; {HOST_KEY}")),
        format!("bootcmd\nruncmd\n{key}")
    );
    assert_has!(
        host.cli("doctor 007").ok(),
        "ran at an earlier boot with this id"
    );
    assert_answers_across_the_bridge();
    key
}

pub fn keep_then_reprovision(host: &Host) {
    let key = keep(host);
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
    assert_eq!(
        host.exec("007", "cd /root; ls *cmd*"),
        "bootcmd\nruncmd\nruncmd2"
    );
    assert_ne!(host.exec("007", HOST_KEY), key);
    assert_has!(host.cli("doctor 007").ok(), "ran at this boot");
}

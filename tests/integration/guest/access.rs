//! Every way into a real guest that has no network.

use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Debian, Native] every_command_reaches_debian_and_its_cloud_init_agrees_with_check]
}

fn every_command_reaches_debian_and_its_cloud_init_agrees_with_check() {
    let host = Host::qemu();
    every_command(&host);
    super::payloads::compare_with_cloud_init(&host, "vm");
    host.cli("stop vm --timeout 20m").ok();
    assert_has!(host.read("console.log"), "Power down");
}

/// Leaves the VM `vm` running.
pub fn every_command(host: &Host) {
    let key = host.ssh_key();
    // The agent must survive the user's own lists, and this user-data fails on purpose.
    host.manifest(
        "vm",
        &format!(
            r##"{}cloud_init:
  ssh_authorized_keys: [{key}]
  user_data:
    - "#cloud-config\nssh_genkeytypes: [ed25519]\nbootcmd: [date]\nruncmd: [exit 3]"
    - "#cloud-config\nwrite_files: [{{path: /root/part, content: é}}]"
  vendor_data: "#cloud-boothook\n#!/bin/sh\necho own >/root/vendor"
  network_config: "config: disabled"
vsock: {{agent: {{setup: true, port: 2048}}}}"##,
            guests::debian()
        ),
    );
    host.cli("run --detach vm.yaml").ok();
    host.cli("wait vm --for agent --timeout 40m").ok();
    host.cli("wait vm --for ssh --timeout 40m").ok();
    assert_has!(
        host.cli("wait vm --timeout 40m").fails(),
        "cloud-init: failed",
        "error: ('scripts-user'"
    );
    assert_has!(
        host.exec("vm", "cloud-init status || true"),
        "status: error"
    );
    assert_has!(
        host.cli("doctor vm").fails(),
        "DataSourceNoCloud",
        "failed: ('scripts-user'",
        "ran at this boot"
    );

    let output = host
        .cli("exec vm --stdin -- sh -c")
        .arg("cat - /root/part /root/vendor; echo oops >&2; exit 42")
        .input("in ")
        .exits(42);
    assert_eq!(
        (&output.stdout[..], &*output.stderr),
        ("in éown\n".as_bytes(), "oops\n")
    );
    assert_has!(
        host.cli("exec vm -- /absent").fails(),
        "the agent refused",
        "/absent"
    );
    assert_has!(
        host.exec(
            "vm",
            "socat -u VSOCK-CONNECT:1:2048,connect-timeout=5 - 2>&1 || echo unreachable"
        ),
        "unreachable"
    );

    let ssh = || host.cli("ssh debian@vm -- -i .ssh/id_ed25519");
    assert_eq!(ssh().arg("id -un; exit 5").exits(5).stdout, b"debian\n");
    assert_eq!(
        ssh().arg("true").exits(0).stderr,
        "",
        "the host key is remembered"
    );
    host.exec(
        "vm",
        "rm /etc/ssh/ssh_host_*; ssh-keygen -qt ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key",
    );
    assert_has!(
        ssh().arg("true").exits(255).stderr,
        "HOST IDENTIFICATION HAS CHANGED"
    );
    assert_has!(
        host.cli("connect vm 9").fails(),
        "nothing listens on the guest's vsock port 9"
    );

    let mut console = Terminal::run(host.cli("console vm"));
    eventually("the guest prompts", || {
        console.press("\r");
        console.screen().contains("vm login:")
    });
    console.press("\x1d");
    assert!(console.process.0.wait().unwrap().success() && !console.is_raw());
}

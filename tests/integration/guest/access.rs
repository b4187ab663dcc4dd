//! Every way into a real guest that has qemu-guest-agent, and no network.

use super::stock::steps;
use super::{keys, payloads};
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Debian, Native] every_command_reaches_debian_and_its_cloud_init_agrees_with_check]
}

/// This is not the default port, so that the test shows that the manifest's is used.
const AGENT_PORT: u32 = 2048;

/// Ctrl-], which detaches from a console.
const DETACH_KEY: &str = "\x1d";

/// The code with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;

/// A Python program that connects to a vsock port of its own machine, and prints `connected` or the
/// error's name.
const CONNECT_LOCALLY: &str = r#"
import errno, socket, sys
VMADDR_CID_LOCAL = 1
error = socket.socket(socket.AF_VSOCK).connect_ex((VMADDR_CID_LOCAL, int(sys.argv[1])))
print(errno.errorcode[error] if error else "connected")
"#;

/// One boot serves all the steps.
fn every_command_reaches_debian_and_its_cloud_init_agrees_with_check() {
    let host = Host::qemu();
    boot(&host);
    wait_and_doctor_report_the_failed_script(&host);
    exec_passes_on_the_streams_and_the_exit_code(&host);
    steps::sixteen_callers_get_their_own_output(&host);
    steps::cp_takes_a_tree_there_and_back(&host);
    the_guests_own_users_cannot_reach_the_agent(&host);
    keys::replace_the_first_key(&host);
    ssh_takes_the_host_keys_from_the_agent(&host);
    assert_has!(
        host.cli("connect vm 9").fails(),
        "nothing listens on the guest's vsock port 9"
    );
    console_shows_the_login_prompt(&host);
    payloads::compare_with_cloud_init(&host, "vm");

    host.cli("stop vm --timeout 20m").ok();
    assert_has!(host.cli("logs vm").ok(), "vm login:", "Power down");
}

/// Starts the VM `vm`, and waits for its agent and its sshd.
fn boot(host: &Host) {
    let key = host.ssh_key();
    let debian = guests::debian();
    // The agent must start although the user has a `bootcmd`, a `runcmd` and a boothook of their
    // own. The `runcmd` fails on purpose.
    let lines = format!(
        r##"{debian}cloud_init:
  ssh_authorized_keys: [{key}]
  user_data:
    - "#cloud-config\nssh_genkeytypes: [ed25519]\nbootcmd: [date]\nruncmd: [exit 3]"
    - "#cloud-config\nwrite_files: [{{path: /root/part, content: é}}]"
  vendor_data: "#cloud-boothook\n#!/bin/sh\necho own >/root/vendor"
  network_config: "config: disabled"
vsock: {{agent: {{setup: true, port: {AGENT_PORT}}}}}"##
    );
    host.manifest("vm", &lines);
    host.cli("run --detach vm.yaml").ok();
    host.cli("wait vm --for agent --timeout 40m").ok();
    host.cli("wait vm --for ssh --timeout 40m").ok();
}

fn wait_and_doctor_report_the_failed_script(host: &Host) {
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
}

fn exec_passes_on_the_streams_and_the_exit_code(host: &Host) {
    let output = host
        .cli("exec vm --stdin -- sh -c")
        .arg("cat - /root/part /root/vendor; echo oops >&2; exit 42")
        .input("in ")
        .exits(42);
    assert_eq!(output.stdout, "in éown\n".as_bytes());
    assert_eq!(output.stderr, "oops\n");
    assert_has!(
        host.cli("exec vm -- /absent").fails(),
        "the agent refused",
        "/absent"
    );
}

/// The agent runs anything as root, so our boothook keeps the module `vsock_loopback` from loading.
fn the_guests_own_users_cannot_reach_the_agent(host: &Host) {
    let connect_locally = || {
        host.cli("exec vm -- python3 -c")
            .arg(CONNECT_LOCALLY)
            .arg(AGENT_PORT.to_string())
            .ok()
    };
    // Other guests load the module when a program first uses vsock. This one must be asked to,
    // because its initramfs has loaded vsock already.
    let refusal = host.exec("vm", "modprobe vsock_loopback 2>&1 || true");
    // Without the module, the request goes to the host, which does not answer it.
    assert_eq!(connect_locally(), "ETIMEDOUT\n");
    assert_has!(refusal, "install command");

    // With the module forced in, the same program does connect, which shows that it can tell the
    // difference.
    host.exec("vm", "modprobe --ignore-install vsock_loopback");
    assert_eq!(connect_locally(), "connected\n");
}

fn ssh_takes_the_host_keys_from_the_agent(host: &Host) {
    let ssh = |script: &str| {
        host.cli("ssh debian@vm -- -i")
            .arg(keys::SECOND)
            .arg(script)
    };
    // The output would have a warning if ssh had not been given the host key beforehand.
    assert_eq!(ssh("id -un; exit 5").exits(5).text(), "debian\n");
    let new_key = "rm -f $key*; ssh-keygen -qt ed25519 -N '' -f $key";
    host.exec(
        "vm",
        &format!("key=/etc/ssh/ssh_host_ed25519_key; {new_key}"),
    );
    assert_eq!(ssh("true").exits(0).stderr, "");

    // Now sshd has a key that the agent does not find, as another server would.
    host.exec(
        "vm",
        &format!(
            "key=/root/other; {new_key}
             echo HostKey $key >/root/other.conf
             echo Include /root/other.conf >/etc/ssh/sshd_config.d/other.conf"
        ),
    );
    assert_has!(
        ssh("true").exits(SSH_FAILED).stderr,
        "HOST IDENTIFICATION HAS CHANGED"
    );
}

fn console_shows_the_login_prompt(host: &Host) {
    // On a busy machine the guest boots so slowly that systemd gives up on the serial port, and
    // starts no getty.
    host.exec("vm", "systemctl start serial-getty@ttyS0");
    let mut console = Terminal::run(host.cli("console vm"));
    eventually("the guest prompts", || {
        console.press("\r");
        console.screen().contains("vm login:")
    });
    assert!(console.is_raw());
    console.press(DETACH_KEY);
    assert!(console.process.wait().success());
    assert!(!console.is_raw());
}

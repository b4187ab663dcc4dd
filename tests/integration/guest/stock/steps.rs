//! What a user does with the running VM `vm`. Most steps hold for both agents.

use std::process::Stdio;

use rustix::process::Signal;

use crate::rig::{Host, eventually, guests, in_parallel, sample_tree};

/// A Python program that asks the agent's port of its own machine for a sync, and prints the reply.
const SYNC_LOCALLY: &str = r#"
import socket
VMADDR_CID_LOCAL = 1
agent = socket.socket(socket.AF_VSOCK)
agent.connect((VMADDR_CID_LOCAL, 1024))
try:
    agent.sendall(b'{"execute": "guest-sync-delimited", "arguments": {"id": 1}}\n')
    print(agent.recv(99))
except ConnectionError:
    print(b"")
"#;

/// The value of `vsock` for a guest with the builtin agent.
pub const BUILTIN_AGENT: &str = "{agent: {builtin: true}}";

/// Debian's policy stops the generator that would enable cloud-init, hence the last option.
pub const SELINUX_OPTIONS: &str = "security=selinux enforcing=1 systemd.wants=cloud-init.target";

/// Starts a stock guest, whose user `debian` has the key `.ssh/id_ed25519`.
pub fn start(host: &Host, kind: &str, cmdline: &str, vsock: &str) {
    let key = host.ssh_key();
    let image = guests::stock(kind, cmdline);
    // An RSA key would only take long to make under emulation, and our images have no locales.
    let lines = format!(
        r##"{image}cloud_init:
  ssh_authorized_keys: [{key}]
  user_data: "#cloud-config\nssh_genkeytypes: [ed25519]\nlocale: false"
vsock: {vsock}"##
    );
    host.manifest("vm", &lines);
    let metadata = "name: vm, labels: {tier: web}, annotations: {ssh-user: debian}";
    host.edit("vm.yaml", "name: vm", metadata);
    host.cli("run --detach vm.yaml").ok();
}

/// This is the first command after the start, as in the README.
pub fn the_first_login_is_verified(host: &Host) {
    let login = host
        .cli("ssh vm --timeout 40m -- -i .ssh/id_ed25519 id -un")
        .exits(0);
    // The output would have a warning if ssh had not been given the host key beforehand.
    assert_eq!(login.text(), "debian\n");
}

pub fn it_has_nothing_but_cloud_init(host: &Host) {
    host.await_cloud_init("vm");
    assert_eq!(
        host.exec("vm", "command -v qemu-ga || ls /sys/class/net"),
        "lo"
    );
    assert_has!(host.cli("doctor vm").ok(), "DataSourceNoCloud");
    let failed = host.exec("vm", "systemctl --failed --no-legend");
    assert!(
        !failed.contains("ssh") && !failed.contains("odorobo"),
        "{failed}"
    );
}

pub fn sixteen_callers_get_their_own_output(host: &Host) {
    in_parallel(16, |number| {
        let script = format!("sleep 1; echo {number}; exit {number}");
        let exec = host.cli("exec vm sh -c").arg(script);
        assert_eq!(
            exec.exits(number.try_into().unwrap()).text(),
            format!("{number}\n")
        );
    });
}

pub fn exec_streams_and_is_interrupted(host: &Host) {
    let size = 17 << 20;
    let zeros = host
        .cli("exec vm head /dev/zero -c")
        .arg(size.to_string())
        .exits(0);
    assert!(
        zeros.stdout == vec![0; size],
        "{} bytes came",
        zeros.stdout.len()
    );

    let mut exec = host.cli("exec vm sh -c").arg("echo $$; exec sleep 9999");
    let output = std::fs::File::create(host.path("pid")).unwrap();
    exec.command.stdout(Stdio::from(output));
    let mut exec = exec.spawn();
    eventually("the program has printed", || {
        host.read("pid").ends_with('\n')
    });
    exec.signal(Signal::INT);
    assert_eq!(exec.wait().code(), Some(130));
    host.exec(
        "vm",
        &format!("test ! -e /proc/{}", host.read("pid").trim()),
    );
}

pub fn the_guests_own_programs_are_turned_away(host: &Host) {
    host.exec("vm", "modprobe vsock_loopback");
    assert_eq!(
        host.cli("exec vm python3 -c").arg(SYNC_LOCALLY).ok(),
        "b''\n"
    );
}

pub fn cp_takes_a_tree_there_and_back(host: &Host) {
    host.command("rm -rf tree back").ok();
    host.exec("vm", "rm -rf /root/tree");
    sample_tree::make(host);
    host.cli("cp --timeout 10m -r tree vm:").ok();
    host.cli("cp --timeout 10m -r vm:tree back").ok();
    sample_tree::assert_same(host, "back");

    let sum = host.command("sha256sum tree/private/large").ok();
    assert_eq!(
        host.exec("vm", "cd /root; sha256sum tree/private/large"),
        sum.trim_end()
    );
    assert_has!(
        host.cli("cp tree/.hidden vm:/dev/null").fails(),
        "is not a file"
    );
    assert_has!(
        host.cli("cp tree/.hidden vm:/absent/a").fails(),
        "cannot write vm:/absent/a"
    );
    host.command("chmod -R u+w tree").ok();
}

pub fn scp_and_rsync_need_only_the_stanza(host: &Host) {
    let stanza = host.cli("ssh-config").ok();
    host.write(
        "config",
        format!("{stanza}IdentityFile .ssh/id_ed25519\nBatchMode yes\n"),
    );
    host.command("sh -c")
        .arg("rm state/registry/vms/*/known_hosts")
        .ok();
    host.write("sent", "by scp");
    assert_eq!(host.command("scp -F config sent vm:").exits(0).stderr, "");
    host.command("rsync -a -e")
        .arg("ssh -F config")
        .words("vm:sent fetched")
        .ok();
    assert_eq!(host.read("fetched"), "by scp");
}

pub fn ansible_needs_only_the_inventory(host: &Host) {
    host.write("hosts.yml", host.cli("inventory").ok());
    let ansible = host
        .command("ansible tier_web -i hosts.yml -T 300 --private-key .ssh/id_ed25519 -m command -a hostname")
        // A shared connection would outlive the test.
        .env("ANSIBLE_SSH_ARGS", "-oControlMaster=no")
        .env("ANSIBLE_PIPELINING", "1")
        .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3")
        .env("LC_ALL", "C.UTF-8");
    assert_has!(ansible.ok(), "vm | CHANGED | rc=0 >>\nvm\n");
}

/// Runs `script` in the guest, then restarts the agent's unit, and waits for its new process.
pub fn restart_the_agent(host: &Host, script: &str) {
    let ask = "exec vm -- systemctl show -p MainPID odorobo-agent";
    let before = host.cli(ask).ok();
    host.exec("vm", script);
    let restart =
        "systemd-run --on-active=3 --timer-property=AccuracySec=1 systemctl restart odorobo-agent";
    // On a slow machine the agent can be gone before it has answered.
    host.cli("exec vm").words(restart).run();
    eventually("the agent has restarted", || {
        let after = host.cli(ask).run();
        after.succeeded() && after.text() != before
    });
}

pub fn ssh_goes_through_the_relay(host: &Host) {
    eventually("the responder has port 22", || {
        let listeners = host.exec("vm", "ss --vsock --listening --processes");
        listeners
            .lines()
            .any(|line| line.contains("*:22 ") && line.contains("python"))
    });
    let options = host.cli("ssh vm -- -G").ok();
    assert_has!(options, "ch-odorobo connect ");
    let ssh = host.cli("ssh vm -- -i .ssh/id_ed25519 printenv SSH_CLIENT");
    assert!(ssh.ok().starts_with("127.22."));
}

/// A guest that has shut down in order has emptied its filesystem's journal.
pub fn stop_is_graceful(host: &Host) {
    host.cli("stop vm --timeout 20m").ok();
    host.command("qemu-img convert -O raw root.qcow2 root.raw")
        .ok();
    let superblock = host.command("dumpe2fs -h root.raw").ok();
    assert_has!(superblock, "has_journal");
    assert!(!superblock.contains("needs_recovery"), "{superblock}");
}

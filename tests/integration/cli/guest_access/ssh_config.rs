//! `ssh-config` and `inventory`, as OpenSSH and Ansible read them.

use serde_json::json;

use crate::cli::inspect::vm_id;
use crate::cli::mock;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_stanza_leads_to_its_guest_from_any_environment,
        a_name_or_a_user_stays_text,
        ansible_reads_labels_as_groups,
        ssh_takes_a_command_without_dashes,
    ]
}

/// A host whose state folder's name has every character that ssh, a shell or Ansible could take for
/// syntax.
fn host_with_an_odd_state_folder() -> Host {
    let mut host = Host::idle();
    host.set_env(
        "ODOROBO_STATE_DIR",
        host.path("100% \"o'dd\" {{ 1+1 }} $x # state"),
    );
    host
}

/// Registers a VM with a vsock device from `FILE.yaml`, and returns its id.
fn register(host: &Host, file: &str, metadata: &str) -> String {
    host.manifest(file, "vsock: {}");
    host.edit(&format!("{file}.yaml"), &format!("name: {file}"), metadata);
    host.register(file).ok();
    vm_id(host, &format!("{file}.yaml"))
}

fn a_stanza_leads_to_its_guest_from_any_environment() {
    let host = host_with_an_odd_state_folder();
    assert_eq!(host.cli("ssh-config").ok(), "");
    let id = register(&host, "vm", "name: Web.1, annotations: {ssh-user: ada}");
    host.manifest("plain", "");
    host.register("plain").ok();
    let printed = host.cli("ssh-config").exits(0);
    assert_has!(printed.stderr, "warning: plain has no vsock device");
    assert_has!(host.cli("ssh-config plain").fails(), "has no vsock device");
    assert_eq!(
        host.cli("ssh-config vm.yaml Web.1").exits(0).stdout,
        printed.stdout
    );
    host.write("config", printed.stdout);

    let ssh = |words: &str| {
        host.command("env -u ODOROBO_STATE_DIR ssh -F config")
            .words(words)
    };
    for name in ["Web.1", &id] {
        assert_has!(
            ssh("-G").arg(name).ok(),
            "user ada\n",
            format!("$x # state/registry/vms/{id}/known_hosts\n")
        );
    }
    assert_has!(ssh("Web.1 true").exits(255).stderr, "Web.1 is not running");
    let _vmm = host.start("vm", "");
    let _peer = mock::sshd(&host.socket("vm.yaml", "vsock"));
    assert_has!(
        ssh("-v Web.1 true").exits(255).stderr,
        "remote software version mock"
    );
}

fn a_name_or_a_user_stays_text() {
    let host = Host::idle();
    let user = r#"annotations: {ssh-user: "a\nProxyCommand evil"}"#;
    let pattern = register(&host, "a", &format!("name: '*', {user}"));
    let spaced = register(
        &host,
        "b",
        "name: b, annotations: {ssh-user: 'DOM\\a \"b\"'}",
    );
    let output = host.cli("ssh-config").exits(0);
    assert_has!(
        output.stderr,
        format!("the VM * is its id, {pattern}"),
        "is left out"
    );
    host.write("config", output.stdout);

    let for_other_hosts = host.command("ssh -F config -G other").ok();
    assert!(!for_other_hosts.contains("proxycommand"));
    assert!(!host.read("config").contains("evil"));
    assert_has!(
        host.command("ssh -F config -G").arg(&spaced).ok(),
        "user DOM\\a \"b\"\n"
    );
    let hosts = host.cli("ssh-config --json").json();
    assert_eq!([&hosts[0]["host"], &hosts[1]["host"]], [&pattern, "b"]);
}

fn ansible_reads_labels_as_groups() {
    let host = host_with_an_odd_state_folder();
    register(
        &host,
        "a",
        "name: 'no', labels: {tier: web, all: '', 1st: x, a-b: c}",
    );
    let id = register(
        &host,
        "b",
        "name: '007', labels: {tier: web, a: b.c}, annotations: {ssh-user: ada}",
    );
    let _vmm = host.start("b", "");
    let _peer = mock::sshd(&host.socket("b.yaml", "vsock"));
    let ansible = |words: &str| host.command(words).env("LC_ALL", "C.UTF-8");

    for (flags, file) in [("", "hosts.yml"), ("--json", "hosts.json")] {
        let printed = host.cli("inventory").words(flags).exits(0);
        assert_has!(
            printed.stderr,
            "a_b_c stands for several labels: a-b=c, a=b.c"
        );
        host.write(file, printed.stdout);

        let read = ansible("ansible-inventory --list -i").arg(file).exits(0);
        assert_eq!(read.stderr, "");
        let read: serde_json::Value = serde_json::from_slice(&read.stdout).unwrap();
        assert_eq!(read["tier_web"]["hosts"], json!(["007", "no"]));
        assert_eq!(read["label_all"]["hosts"], json!(["no"]));
        assert_eq!(read["label_1st_x"]["hosts"], json!(["no"]));
        assert_eq!(read["_meta"]["hostvars"]["007"]["ansible_user"], "ada");
        assert_eq!(read["_meta"]["hostvars"]["007"]["ansible_host"], id);

        let mut ping = ansible("ansible 007 -m ping -T 60 --ssh-extra-args=-v -i").arg(file);
        assert_has!(ping.run().text(), "remote software version mock");
    }
}

fn ssh_takes_a_command_without_dashes() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    let _vmm = host.start("vm", "");
    let _peer = mock::sshd(&host.socket("vm", "vsock"));
    host.script("ssh", r#"shift 4; echo "$@""#);
    let id = vm_id(&host, "vm");
    for (words, expected) in [
        ("vm uptime", "uptime"),
        ("vm --timeout 60 ls -l --timeout", "ls -l --timeout"),
        ("vm -- -t top", "-t top"),
    ] {
        assert_eq!(
            host.cli("ssh").words(words).ok(),
            format!("{id} {expected}\n")
        );
    }
}

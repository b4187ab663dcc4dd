//! The example playbook, under real Ansible and git. Each of its two hosts is a state folder.

use super::folder::statuses;
use crate::rig::{Cmd, Host, Test, repository};

pub fn tests() -> Vec<Test> {
    tests![[Native] the_playbook_syncs_one_host_after_another]
}

fn the_playbook_syncs_one_host_after_another() {
    let control = Host::idle();
    let hosts = [Host::idle(), Host::idle()];
    let mut inventory = "[hypervisors]\n".to_owned();
    for (index, host) in hosts.iter().enumerate() {
        // Ansible runs each module through this, which gives it that host's folders.
        let python = format!(
            "ODOROBO_STATE_DIR={} ODOROBO_RUNTIME_DIR={} exec /usr/bin/python3 \"$@\"",
            host.path("state").display(),
            host.runtime().display()
        );
        host.script("python", &python);
        inventory.push_str(&format!(
            "hv{index} ansible_connection=local ansible_become=false ansible_python_interpreter={} odorobo_checkout={}\n",
            host.path("bin/python").display(),
            host.path("vms").display()
        ));
        let manifest = format!(
            "{{api_version: 1, extends: ../../shared.yaml, desired: {{metadata: {{name: vm{index}}}}}}}"
        );
        control.write(&format!("repo/hosts/hv{index}/vm.yaml"), manifest);
    }
    control.write("hosts.ini", inventory);
    let kernel = control.path("tiny.elf");
    let shared = format!(
        "desired: {{compute: {{vcpus: 1, memory_bytes: 64M}}, boot: {{kernel: {}}}}}",
        kernel.display()
    );
    control.write("repo/shared.yaml", shared);
    control.command("git init -q -b main repo").ok();
    commit(&control);

    let output = playbook(&control).ok();
    assert_eq!(output.matches("changed=2").count(), 2, "{output}");
    assert_eq!(
        hosts.each_ref().map(statuses),
        ["vm0 running", "vm1 running"]
    );

    hosts[1].cli("stop vm1").ok();
    let output = playbook(&control).arg("--check").ok();
    assert_has!(output, "changed=0", "changed=1", r#""result": "planned""#);
    assert_eq!(statuses(&hosts[1]), "vm1 stopped");

    control.edit("repo/hosts/hv0/vm.yaml", "metadata", "metadate");
    commit(&control);
    assert_has!(
        playbook(&control).exits(2).text(),
        "did you mean `metadata`"
    );
    assert_eq!(
        statuses(&hosts[1]),
        "vm1 stopped",
        "a failure reaches no further host"
    );
}

fn commit(control: &Host) {
    control.command("git -C repo add .").ok();
    control
        .command("git -C repo -c user.name=test -c user.email=test@example.org commit -qm edit")
        .ok();
}

fn playbook(control: &Host) -> Cmd {
    control
        .command("ansible-playbook -i hosts.ini")
        .arg(repository().join("examples/ansible/sync.yaml"))
        .arg(format!(
            "--extra-vars=odorobo_repository={}",
            control.path("repo").display()
        ))
        .env("LC_ALL", "C.UTF-8")
        .env("ANSIBLE_PIPELINING", "1")
        .env("ANSIBLE_REMOTE_TEMP", control.path("ansible"))
}

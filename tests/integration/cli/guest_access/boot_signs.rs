//! `wait` and `doctor` tell a guest that has not booted from one that has no agent.

use std::io::{Read, Write};

use super::vm::start_vm;
use crate::cli::mock;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_booted_guest_lacks_an_agent,
        a_silent_guest_is_not_blamed_on_its_agent,
        an_agent_that_refuses_is_not_called_absent,
    ]
}

/// Asserts that `doctor`, and `wait --for` each of `goals`, all print `sign`. Returns all that they
/// printed.
#[track_caller]
fn assert_all_say(host: &Host, sign: &str, goals: &[&str]) -> String {
    let mut all = host.cli("doctor vm").run().text();
    assert_has!(all, sign);
    for goal in goals {
        let said = host.cli("wait vm --timeout 1 --for").arg(goal).fails();
        assert_has!(said, "timed out waiting for", sign);
        all.push_str(&said);
    }
    all
}

fn a_booted_guest_lacks_an_agent() {
    let (host, _vmm, socket) = start_vm("");
    let _peer = mock::sshd(&socket);
    let said = assert_all_say(&host, "the guest has booted", &["agent", "cloud-init"]);
    assert_has!(said, "no agent answers", "`vsock.agent.builtin: true`");

    host.edit("vm.yaml", "agent: {}", "agent: {setup: true}");
    host.cli("apply vm.yaml --reboot=hard").ok();
    let _peer = mock::serve(&socket, |client| mock::read_handshake(&client).map(drop));
    let said = assert_all_say(&host, "kernel has booted", &["agent", "ssh"]);
    assert_has!(
        said,
        "if the image lacks qemu-guest-agent",
        "no sshd answers"
    );
}

fn a_silent_guest_is_not_blamed_on_its_agent() {
    let (host, _vmm, socket) = start_vm("");
    let _peer = mock::serve(&socket, |mut client| {
        client.read_to_end(&mut Vec::new()).map(drop)
    });
    let said = assert_all_say(&host, "no sign of having booted", &["cloud-init"]);
    assert!(!said.contains("builtin"), "{said}");

    let _peer = mock::serve(&socket, |_| Ok(()));
    host.order("vm", "vm.pause");
    assert_all_say(&host, "the VM is paused", &["ssh"]);
    host.order("vm", "vm.shutdown");
    let said = host.cli("wait vm --timeout 1").fails();
    assert_has!(said, "the VM is not booted");

    host.manifest("deaf", "cloud_init: {}");
    let _vmm = host.start("deaf", "");
    let said = host.cli("doctor deaf").ok();
    assert_has!(said, "has no guest agent");
    assert!(!said.contains("nothing answers"), "{said}");
}

fn an_agent_that_refuses_is_not_called_absent() {
    let (host, _vmm, socket) = start_vm("");
    let _peer = mock::agent(&socket, |_, mut client| {
        writeln!(
            client,
            r#"{{"error": {{"desc": "guest-exec is disabled"}}}}"#
        )
    });
    let said = assert_all_say(
        &host,
        "the agent refused: guest-exec is disabled",
        &["cloud-init"],
    );
    assert!(!said.contains("no agent answers"), "{said}");
}

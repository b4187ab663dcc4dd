//! The builtin agent in each stock guest, and qemu-guest-agent where it has failed before.

use super::steps;
use crate::guest::keys;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [Stock] debian_13_is_reached_in_every_way;
        [Slow, Native]
        debian_12_takes_either_agent,
        sid_takes_the_builtin_agent,
        enforcing_selinux_takes_either_agent,
        a_new_disk_is_no_attack_without_an_agent;
    ]
}

fn start_and_reach(kind: &str, cmdline: &str) -> Host {
    let host = Host::qemu();
    steps::start(&host, kind, cmdline, steps::BUILTIN_AGENT);
    steps::the_first_login_is_verified(&host);
    steps::it_has_nothing_but_cloud_init(&host);
    steps::sixteen_callers_get_their_own_output(&host);
    steps::exec_streams_and_is_interrupted(&host);
    steps::cp_takes_a_tree_there_and_back(&host);
    steps::scp_and_rsync_need_only_the_stanza(&host);
    steps::the_guests_own_programs_are_turned_away(&host);
    host
}

/// Either systemd or the agent listens on vsock port 22, depending on when the vsock module was
/// loaded. Both must work, so this hands the port to the agent.
fn take_port_22_from_systemd(host: &Host) {
    steps::restart_the_agent(host, "systemctl stop sshd-vsock.socket || true");
    steps::ssh_goes_through_the_relay(host);
}

/// Installs qemu-guest-agent through the builtin one, which then reboots the guest into it.
fn change_to_qemu_ga(host: &Host) {
    host.exec("vm", "dpkg --install --skip-same-version /opt/agent/*.deb");
    host.edit("vm.yaml", "builtin: true", "setup: true");
    assert_has!(
        host.cli("apply vm.yaml --reboot --timeout 20m").ok(),
        "rebooted on the new seed"
    );
    host.await_cloud_init("vm");
    assert_eq!(host.exec("vm", "cat /proc/$PPID/comm"), "qemu-ga");
    steps::restart_the_agent(host, "systemctl daemon-reload");
    steps::sixteen_callers_get_their_own_output(host);
}

fn debian_13_is_reached_in_every_way() {
    let host = start_and_reach("stock-13", "");
    take_port_22_from_systemd(&host);
    steps::ansible_needs_only_the_inventory(&host);
    keys::replace_the_first_key(&host);
    steps::stop_is_graceful(&host);
}

fn debian_12_takes_either_agent() {
    let host = start_and_reach("stock-12", "");
    assert_has!(host.exec("vm", "systemctl --version"), "systemd 252");
    steps::restart_the_agent(&host, "systemctl daemon-reload");
    steps::ssh_goes_through_the_relay(&host);
    change_to_qemu_ga(&host);
    steps::stop_is_graceful(&host);
}

fn sid_takes_the_builtin_agent() {
    let host = start_and_reach("stock-sid", "");
    take_port_22_from_systemd(&host);
    steps::stop_is_graceful(&host);
}

fn enforcing_selinux_takes_either_agent() {
    let host = start_and_reach("stock-selinux", steps::SELINUX_OPTIONS);
    assert_is_unconfined(&host);
    take_port_22_from_systemd(&host);
    change_to_qemu_ga(&host);
    assert_is_unconfined(&host);
    steps::cp_takes_a_tree_there_and_back(&host);
    steps::stop_is_graceful(&host);
}

/// Debian's policy runs services that it does not know in the unconfined domain `initrc_t`.
fn assert_is_unconfined(host: &Host) {
    assert_has!(
        host.exec("vm", "getenforce; id -Z"),
        "Enforcing\n",
        ":initrc_t:"
    );
}

fn a_new_disk_is_no_attack_without_an_agent() {
    let host = Host::qemu();
    // systemd puts sshd on vsock only if the transport is there early.
    let early = "rd.modules_load=vmw_vsock_virtio_transport systemd.ssh_listen=vsock::22";
    steps::start(&host, "stock-13", early, "{}");
    let log_in = || {
        host.cli("ssh debian@vm --timeout 40m -- -i .ssh/id_ed25519 cat /etc/ssh/*.pub")
            .ok()
    };
    let first_key = log_in();
    assert_has!(
        host.cli("doctor vm").ok(),
        "the guest has booted",
        "has no guest agent"
    );

    host.cli("stop --force vm").ok();
    host.command("rm root.qcow2").ok();
    host.cli("run --detach vm.yaml").ok();
    assert_ne!(log_in(), first_key);
}

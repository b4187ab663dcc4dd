//! Reboots, locks, Landlock and failures, on the stock VMM.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use serde_json::Value;

use crate::cli::apply;
use crate::cli::set_up::ONE_BRIDGE;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, in_parallel, namespaces, tiny_guest};

pub fn tests() -> Vec<Test> {
    tests![
        [Vmm]
        the_vmms_lock_witnesses_each_reboot,
        staging_and_reboots_work_under_landlock,
        a_created_vm_gets_the_seed_at_its_boot,
        a_rejected_config_is_reported_and_leaves_no_assignment,
        a_start_follows_a_sigkill,
        an_inherited_api_socket_is_used_and_its_maker_never_killed,
        a_user_at_a_terminal_sees_the_console,
        help_lists_our_flags_beside_the_vmms,
        a_vmm_that_is_ending_is_not_unreadable;
        [Vmm, Root]
        a_tap_stays_on_its_bridge_across_a_reboot_under_landlock,
    ]
}

fn the_vmms_lock_witnesses_each_reboot() {
    apply::reboot_required_lasts(&Host::stock(), "--seccomp true");
}

fn staging_and_reboots_work_under_landlock() {
    apply::reboot_required_lasts(&Host::stock(), "--seccomp true --landlock");
}

fn a_created_vm_gets_the_seed_at_its_boot() {
    apply::created_vm_gets_the_seed_at_its_boot(&Host::stock());
}

fn a_rejected_config_is_reported_and_leaves_no_assignment() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "boot: {kernel: tiny.elf, start: false}\nvsock: {}\nvmm_args: [--serial, file=/absent/log]",
    );
    for mut start in [
        host.front_end("--odorobo-manifest vm.yaml"),
        host.cli("run -d vm.yaml"),
    ] {
        let output = start.run();
        assert!(!output.succeeded());
        assert_has!(
            output.stderr,
            "the VMM rejected the VM's configuration",
            "No such file"
        );
        assert_eq!(host.cli("list --json").ok(), "[]\n");
    }

    // This time the VMM fails later, on a file that is no kernel.
    host.manifest("vm", "boot: {kernel: vm.yaml}\nvsock: {}");
    assert_has!(
        host.cli("run -d vm.yaml").fails(),
        "the VMM ended before vm ran",
        "VMM: ",
        "kernel"
    );
    assert_eq!(host.cli("list --json").ok(), "[]\n");
}

fn a_start_follows_a_sigkill() {
    const STARTS: usize = 10;
    let host = Host::stock();
    host.manifest(
        "vm",
        "cloud_init: {}\nvsock: {}\nstorage: [{id: a, uri: disk, size: 1MiB}]",
    );
    let plan = host.cli("plan --json vm.yaml").json();
    let planned_cid = plan["vsock"]["cid"].as_u64().unwrap();
    for _ in 0..STARTS {
        let vmm = host.start("vm", "");
        assert_eq!(host.observed("vm")["vmm_guest_cid"], planned_cid);
        assert_has!(
            host.front_end("--odorobo-manifest vm.yaml").fails(),
            "is already running"
        );
        // Dropping a process sends it SIGKILL.
        drop(vmm);
    }
}

/// This test makes the socket, so the kernel names the test as the socket's process. `stop` must
/// not kill that.
fn an_inherited_api_socket_is_used_and_its_maker_never_killed() {
    let host = Host::stock();
    host.manifest("vm", "vmm_args: [--api-socket, fd=0]");
    let listener = UnixListener::bind(host.path("api")).unwrap();
    let mut vmm = host
        .front_end("--odorobo-manifest vm.yaml")
        .spawn_with_stdin(OwnedFd::from(listener));
    host.await_running("vm", &mut vmm);
    assert_eq!(host.socket("vm", "api"), host.path("api"));
    host.cli("stop --force vm").ok();
    assert!(vmm.wait().success());
}

fn a_user_at_a_terminal_sees_the_console() {
    let greeting = char::from(tiny_guest::GREETING).to_string();
    let host = Host::stock();
    host.manifest("vm", "");
    let mut terminal = Terminal::run(host.front_end("--odorobo-manifest vm.yaml"));
    terminal.await_text(&greeting);
    assert!(terminal.is_raw());
    host.cli("stop --force vm").ok();
    terminal.process.wait();
    assert!(!terminal.is_raw());

    host.cli("run --detach vm.yaml").ok();
    Terminal::run(host.cli("console vm")).await_text(&greeting);
}

/// One thread shuts the VMM down while the others keep asking about the VM.
fn a_vmm_that_is_ending_is_not_unreadable() {
    const ROUNDS: usize = 5;
    const THREADS: usize = 4;
    let host = Host::stock();
    host.manifest("vm", "");
    for _ in 0..ROUNDS {
        let mut vmm = host.start("vm", "");
        in_parallel(THREADS, |thread| {
            if thread == 0 {
                // The VMM may end before it replies, so its exit status is checked instead of
                // ch-remote's.
                host.remote("vm", "shutdown-vmm").run();
                return;
            }
            eventually("the VMM has ended", || {
                let observed = host.observed("vm");
                assert_eq!(observed.get("error"), Some(&Value::Null), "{observed}");
                observed["status"] == "stopped"
            });
        });
        assert!(vmm.wait().success());
    }
}

fn a_tap_stays_on_its_bridge_across_a_reboot_under_landlock() {
    namespaces::enter_network(ONE_BRIDGE);
    let mut host = Host::stock();
    // The VMM must see this network's interfaces in sysfs.
    let _mounts = host.enter_mounts("mount -t sysfs none /sys");
    host.manifest("vm", "networks: [{id: lan, bridge: br0, tap: port}]");
    let _vmm = host.start("vm", "--landlock");
    host.order("vm", "vm.reboot");
    assert_has!(
        host.command("ip link show port").ok(),
        "LOWER_UP",
        "master br0"
    );
}

fn help_lists_our_flags_beside_the_vmms() {
    let help = Host::stock().front_end("--help").ok();
    assert_has!(help, "--landlock-rules");
    assert_eq!(help.matches("--odorobo-manifest").count(), 1, "{help}");
}

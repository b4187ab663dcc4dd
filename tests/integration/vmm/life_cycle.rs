//! Reboots, locks, Landlock and failures, on the stock VMM.

use crate::cli::apply;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, in_parallel, namespaces, tiny_guest};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        the_vmms_lock_witnesses_each_reboot,
        staging_and_reboots_work_under_landlock,
        a_created_vm_gets_the_seed_at_its_boot,
        a_rejected_config_is_reported_and_leaves_no_assignment,
        a_start_follows_a_sigkill,
        an_inherited_api_socket_is_used_and_its_maker_never_killed,
        a_user_at_a_terminal_sees_the_console,
        help_lists_our_flags_beside_the_vmms,
        a_vmm_that_is_ending_is_not_unreadable;
        [Vmm, Root] a_tap_stays_on_its_bridge_across_a_reboot_under_landlock,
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
    let host = Host::stock();
    host.manifest(
        "vm",
        "cloud_init: {}\nvsock: {}\nstorage: [{id: a, uri: disk, size: 1MiB}]",
    );
    let planned = host.cli("plan --json vm.yaml").json();
    for _ in 0..10 {
        let _vmm = host.start("vm", "");
        assert_eq!(
            host.observed("vm")["vmm_guest_cid"],
            planned["vsock"]["cid"]
        );
        assert_has!(
            host.front_end("--odorobo-manifest vm.yaml").fails(),
            "is already running"
        );
    }
}

fn an_inherited_api_socket_is_used_and_its_maker_never_killed() {
    let host = Host::stock();
    host.manifest("vm", "vmm_args: [--api-socket, fd=0]");
    let listener = std::os::unix::net::UnixListener::bind(host.path("api")).unwrap();
    let mut start = host.front_end("--odorobo-manifest vm.yaml").command;
    let mut vmm = crate::rig::Process(
        start
            .stdin(std::os::fd::OwnedFd::from(listener))
            .spawn()
            .unwrap(),
    );
    eventually("the VM runs", || {
        host.cli("info vm").run().text().contains("running")
    });
    assert_eq!(host.socket("vm", "api"), host.path("api"));
    host.cli("stop --force vm").ok();
    assert!(vmm.0.wait().unwrap().success());
}

fn a_user_at_a_terminal_sees_the_console() {
    let host = Host::stock();
    host.manifest("vm", "");
    let mut terminal = Terminal::run(host.front_end("--odorobo-manifest vm.yaml"));
    terminal.await_text(&char::from(tiny_guest::GREETING).to_string());
    host.cli("stop --force vm").ok();
    eventually("the VMM has ended", || terminal.process.has_ended());
    assert!(!terminal.is_raw());

    host.cli("run --detach vm.yaml").ok();
    Terminal::run(host.cli("console vm")).await_text(&char::from(tiny_guest::GREETING).to_string());
}

fn a_vmm_that_is_ending_is_not_unreadable() {
    let host = Host::stock();
    host.manifest("vm", "");
    for _ in 0..5 {
        let _vmm = host.start("vm", "");
        in_parallel(4, |racer| match racer {
            0 => drop(host.remote("vm", "shutdown-vmm").run()),
            _ => eventually("the VMM has ended", || {
                let observed = host.observed("vm");
                assert!(observed["error"].is_null(), "{observed}");
                observed["status"] == "stopped"
            }),
        });
    }
}

fn a_tap_stays_on_its_bridge_across_a_reboot_under_landlock() {
    namespaces::enter_network("link add name br0 up type bridge");
    let mut host = Host::stock();
    // The VMM must see this network's interfaces in sysfs.
    let _mounts = host.enter_mounts("mount -t sysfs none /sys");
    host.manifest("vm", "networks: [{id: lan, bridge: br0, tap: port}]");
    let vmm = host.start("vm", "--landlock");
    host.order("vm", "vm.reboot");
    assert_has!(
        host.command("ip link show port").ok(),
        "LOWER_UP",
        "master br0"
    );
    drop(vmm);
}

fn help_lists_our_flags_beside_the_vmms() {
    let help = Host::stock().front_end("--help").ok();
    assert!(
        help.contains("--landlock-rules") && help.matches("--odorobo-manifest").count() == 1,
        "{help}"
    );
}

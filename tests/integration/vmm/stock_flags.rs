//! The VMM's own flags that work only with help from odorobo-ext, on the stock VMM.

use crate::cli::releases;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, tiny_guest};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        fs_gets_shared_memory,
        a_serial_socket_of_the_users_survives_reboots_under_landlock,
        a_balloon_and_entropy_work_without_a_boot,
        a_target_that_waits_for_a_migration_is_pending,
        doctor_reads_the_vmms_events,
    ]
}

/// The VMM checks for shared memory when it creates the VM, and needs virtiofsd only at the boot.
fn fs_gets_shared_memory() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "boot: {kernel: tiny.elf, start: false}\nvmm_args: [--fs, 'tag=share,socket=fs.sock']",
    );
    host.cli("run --detach vm.yaml").ok();
    assert_eq!(host.vm_info("vm")["config"]["memory"]["shared"], true);
    host.cli("stop --force vm").ok();

    // With a boot, the VMM gets as far as to connect.
    let listener = std::os::unix::net::UnixListener::bind(host.path("fs.sock")).unwrap();
    listener.set_nonblocking(true).unwrap();
    host.edit("vm.yaml", "start: false", "start: true");
    let mut vmm = host.front_end("--odorobo-manifest vm.yaml").spawn();
    eventually("the VMM connects to virtiofsd's socket", || {
        assert!(!vmm.has_ended());
        listener.accept().is_ok()
    });
}

fn a_serial_socket_of_the_users_survives_reboots_under_landlock() {
    let host = Host::stock();
    host.manifest("vm", "vmm_args: [--landlock, --serial, socket=own/serial]");
    host.cli("run --detach vm.yaml").ok();
    let terminal = Terminal::run(host.cli("console vm"));
    let await_boot = |count: usize| {
        eventually("the console shows the guest's greeting", || {
            let greeting = char::from(tiny_guest::GREETING);
            terminal.screen().matches(greeting).count() == count
        });
    };
    await_boot(1);
    for count in [2, 3] {
        host.order("vm", "vm.reboot");
        await_boot(count);
    }
}

fn a_balloon_and_entropy_work_without_a_boot() {
    let host = Host::stock();
    let config_with = |flags: &str, boots_at_once: bool| {
        let boot = format!("boot: {{kernel: tiny.elf, start: {boots_at_once}}}");
        host.manifest("vm", &boot);
        host.cli("run --detach vm.yaml --").words(flags).ok();
        if !boots_at_once {
            host.order("vm", "vm.boot");
        }
        let config = host.vm_info("vm")["config"].clone();
        host.cli("stop --force vm").ok();
        config
    };
    for flags in [
        "--balloon deflate_on_oom=on --rng iommu=off",
        "--balloon size=1M,id=b,iommu=on,pci_device_id=9 --rng id=r,pci_device_id=8",
    ] {
        let created = config_with(flags, false);
        assert!(created["balloon"].is_object(), "{created:#}");
        assert_eq!(created, config_with(flags, true));
    }
}

fn a_target_that_waits_for_a_migration_is_pending() {
    releases::waiting_target_is_pending(&Host::stock());
}

fn doctor_reads_the_vmms_events() {
    let host = Host::stock();
    host.manifest("vm", "vmm_args: [--event-monitor, path=events]");
    host.cli("run --detach vm.yaml").ok();
    host.order("vm", "vm.pause");
    eventually("doctor tells of the pause", || {
        host.cli("doctor vm").run().text().contains("vm.paused")
    });
}

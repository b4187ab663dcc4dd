//! Operators' mistakes whose outcome depends on what the stock VMM does.

use crate::cli::{disk_slips, stopping, truth};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        force_needs_neither_the_runtime_folder_nor_the_lease,
        a_base_and_its_writer_never_run_together,
        what_a_guest_writes_decides_no_start,
        a_broken_seed_link_is_put_right,
        an_unplugged_seed_is_plugged_in_once_the_vmm_takes_it,
        what_the_vmm_drops_beside_firmware_is_no_drift,
        the_flush_at_a_paused_vms_end_is_no_change_to_its_disk,
    ]
}

fn force_needs_neither_the_runtime_folder_nor_the_lease() {
    stopping::force_without_runtime_folder(&Host::stock());
    stopping::state_folder_is_restored(&Host::stock());
}

fn a_base_and_its_writer_never_run_together() {
    disk_slips::base_and_writer_exclude_each_other(&Host::stock());
}

fn what_a_guest_writes_decides_no_start() {
    disk_slips::a_guest_writes_what_it_likes(&Host::stock());
}

fn a_broken_seed_link_is_put_right() {
    truth::seed_link_is_put_right(&Host::stock());
}

/// The tiny guest never ejects a device, so the VMM keeps the seed's id until a reboot.
fn an_unplugged_seed_is_plugged_in_once_the_vmm_takes_it() {
    let host = Host::stock();
    truth::start_and_unplug_seed(&host);
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "restart required: cloud_init: the seed has been unplugged; cannot plug it in again"
    );
    truth::seed_is_plugged_in_after_a_reboot(&host);
}

fn what_the_vmm_drops_beside_firmware_is_no_drift() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "boot: {firmware: tiny.elf, cmdline: quiet, initramfs: tiny.elf}",
    );
    let _vmm = host.start("vm", "");
    assert_eq!(host.cli("apply vm.yaml").ok(), "vm is up to date\n");
}

/// Not every KVM can take a snapshot, so the test writes the one file of it that we read.
fn the_flush_at_a_paused_vms_end_is_no_change_to_its_disk() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "storage: [{id: a, uri: disk, format: qcow2, size: 1MiB}]",
    );
    let restore = || {
        let restore = host
            .register("vm")
            .words("--restore source_url=file://snapshot");
        restore.exits(0).stderr
    };
    host.cli("run -d vm.yaml").ok();
    host.order("vm", "vm.pause");
    host.write("snapshot/config.json", host.cli("plan --json vm.yaml").ok());
    host.cli("stop --force vm").ok();
    assert_eq!(restore(), "");

    host.cli("run -d vm.yaml").ok();
    host.order("vm", "vm.pause");
    host.cli("stop --force vm").ok();
    assert_has!(restore(), "has been written since the snapshot");
}

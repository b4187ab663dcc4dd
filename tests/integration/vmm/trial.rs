//! `try` on the stock VMM, which must open an overlay on an overlay, and honour our locks.

use crate::cli::trial::{self, with_used_vm};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        a_signal_leaves_nothing,
        a_disk_that_is_being_written_is_refused,
        a_kept_copy_shares_nothing_with_the_real_vm,
        landlock_lets_a_copy_read_the_real_disks,
    ]
}

fn a_signal_leaves_nothing() {
    trial::signals_leave_nothing(&with_used_vm(Host::stock()));
}

fn a_disk_that_is_being_written_is_refused() {
    trial::written_disk_is_refused(&with_used_vm(Host::stock()));
}

fn a_kept_copy_shares_nothing_with_the_real_vm() {
    trial::kept_copy_shares_nothing(&with_used_vm(Host::stock()));
}

fn landlock_lets_a_copy_read_the_real_disks() {
    let host = with_used_vm(Host::stock());
    host.edit("vm.yaml", "vsock: {}", "vmm_args: [--landlock]");
    let code = trial::try_with_guest(&host, "", serde_json::json!({}));
    assert_eq!(code, Some(0), "{}", host.read("err"));
}

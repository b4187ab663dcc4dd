//! The packages, made of the programs under test.

mod apt;
mod architectures;
mod build;
mod contents;
mod debian;
mod dnf;
mod life_cycle;
mod moves;
mod root;
mod syncing;

use self::contents::the_rpms_have_the_files_of_the_debs_and_none_of_the_vmms;
use self::life_cycle::the_debs_and_the_unit_work_under_systemd;
use self::moves::a_restored_or_migrated_vm_runs_in_its_unit;
use self::syncing::sync_runs_vms_through_their_units;

pub fn tests() -> Vec<crate::rig::Test> {
    let own = tests![
        [Debian, Native] the_debs_and_the_unit_work_under_systemd;
        [Slow, Native]
        sync_runs_vms_through_their_units,
        a_restored_or_migrated_vm_runs_in_its_unit;
        [Native] the_rpms_have_the_files_of_the_debs_and_none_of_the_vmms;
    ];
    [own, apt::tests(), dnf::tests(), architectures::tests()].concat()
}

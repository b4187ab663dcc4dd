//! The commands, with no guest. The stand-in for the VMM boots nothing, and independent programs
//! read what the commands write.

pub mod apply;
mod capabilities;
mod cases;
mod check;
mod console;
pub mod disk_slips;
mod disks;
mod every_edit;
pub mod faults;
pub mod fleet;
mod front_end;
mod guest_access;
mod identity;
mod info_field;
mod input;
mod inspect;
pub mod library;
mod life_cycle;
pub mod live;
pub mod manual;
pub mod migration;
mod mock;
mod networks;
mod patch;
pub mod proxmox;
mod registry;
pub mod releases;
mod restart;
mod seed;
pub mod set_up;
pub mod snapshots;
pub mod stopping;
pub mod trial;
pub mod truth;
mod upgrade;
pub mod watching;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        faults::tests(),
        guest_access::tests(),
        apply::tests(),
        capabilities::tests(),
        cases::tests(),
        check::tests(),
        console::tests(),
        disk_slips::tests(),
        disks::tests(),
        every_edit::tests(),
        fleet::tests(),
        front_end::tests(),
        identity::tests(),
        info_field::tests(),
        input::tests(),
        library::tests(),
        life_cycle::tests(),
        live::tests(),
        manual::tests(),
        migration::tests(),
        networks::tests(),
        patch::tests(),
        proxmox::tests(),
        registry::tests(),
        releases::tests(),
        restart::tests(),
        seed::tests(),
        snapshots::tests(),
        stopping::tests(),
        trial::tests(),
        truth::tests(),
        upgrade::tests(),
        watching::tests(),
    ]
    .concat()
}

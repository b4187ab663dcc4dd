//! The commands, with no guest. The stand-in for the VMM boots nothing, and independent programs
//! read what the commands write.

mod access;
pub mod apply;
mod check;
mod disks;
mod faults;
mod front_end;
mod input;
mod inspect;
mod life_cycle;
mod mock;
mod networks;
pub mod proxmox;
mod registry;
mod seed;
pub mod stopping;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        faults::tests(),
        access::tests(),
        apply::tests(),
        check::tests(),
        disks::tests(),
        front_end::tests(),
        input::tests(),
        life_cycle::tests(),
        networks::tests(),
        proxmox::tests(),
        registry::tests(),
        seed::tests(),
        stopping::tests(),
    ]
    .concat()
}

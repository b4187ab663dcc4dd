//! `snapshot`, with disks that the tests write and qemu-img reads.

mod backups;
pub mod disks;
mod faults;
pub mod freezing_agent;
mod holding;
mod keeping;
mod memory;
mod restoring;
mod storage;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        backups::tests(),
        faults::tests(),
        holding::tests(),
        keeping::tests(),
        memory::tests(),
        restoring::tests(),
        storage::tests(),
    ]
    .concat()
}

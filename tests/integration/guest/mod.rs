//! Real guests under the QEMU stand-in, which takes only registry packages.

mod access;
mod first_job;
mod package;
mod payloads;
mod proxmox;
pub mod resync;
pub mod seed;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        package::tests(),
        proxmox::tests(),
        seed::tests(),
        first_job::tests(),
        access::tests(),
    ]
    .concat()
}

//! Real guests under the QEMU stand-in, which needs no VMM to be installed.

mod access;
mod addresses;
pub mod dns;
mod first_job;
mod fleet;
pub mod four_files;
pub mod keys;
mod lock_outs;
mod network_configs;
mod package;
mod payloads;
mod proxmox;
pub mod recording;
pub mod resync;
pub mod seed;
pub mod stock;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        stock::tests(),
        fleet::tests(),
        keys::tests(),
        lock_outs::tests(),
        network_configs::tests(),
        package::tests(),
        proxmox::tests(),
        recording::tests(),
        seed::tests(),
        first_job::tests(),
        access::tests(),
        addresses::tests(),
        dns::tests(),
    ]
    .concat()
}

//! Real guests under the QEMU stand-in, which takes only registry packages.

mod access;
mod first_job;
mod payloads;
pub mod resync;
pub mod seed;

pub fn tests() -> Vec<crate::rig::Test> {
    [seed::tests(), first_job::tests(), access::tests()].concat()
}

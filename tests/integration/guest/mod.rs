//! Real guests under the QEMU stand-in, which takes only registry packages.

pub mod seed;

pub fn tests() -> Vec<crate::rig::Test> {
    [seed::tests()].concat()
}

//! The stock VMM with real guests, within a QEMU guest that has KVM.

mod boot;

pub fn tests() -> Vec<crate::rig::Test> {
    [boot::tests()].concat()
}

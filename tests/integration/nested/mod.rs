//! The stock VMM with real guests, within a QEMU guest that has KVM.

mod boot;
mod moves;

pub fn tests() -> Vec<crate::rig::Test> {
    [boot::tests(), moves::tests()].concat()
}

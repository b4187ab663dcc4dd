//! The stock VMM on this machine's KVM, with the tiny guest.

mod config;

pub fn tests() -> Vec<crate::rig::Test> {
    [config::tests()].concat()
}

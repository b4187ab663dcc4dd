//! The stock VMM on this machine's KVM, with the tiny guest.

mod config;
mod life_cycle;
mod replies;

pub fn tests() -> Vec<crate::rig::Test> {
    [config::tests(), life_cycle::tests(), replies::tests()].concat()
}

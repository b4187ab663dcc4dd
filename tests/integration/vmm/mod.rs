//! The stock VMM on this machine's KVM, with the tiny guest.

mod config;
mod library;
mod life_cycle;
mod monitor;
mod replies;
mod slips;
mod stock_flags;
mod trial;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        config::tests(),
        library::tests(),
        life_cycle::tests(),
        monitor::tests(),
        replies::tests(),
        slips::tests(),
        stock_flags::tests(),
        trial::tests(),
    ]
    .concat()
}

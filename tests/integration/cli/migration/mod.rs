//! `migrate`, between two hosts with a real sshd. The stand-in's `vm.info` has a random `mark` that
//! changes at each boot, so an equal `vm.info` shows that the guest's memory has moved.

mod checks;
pub mod faults;
mod live;
mod offline;
pub mod outcome;
mod units;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        checks::tests(),
        faults::tests(),
        live::tests(),
        offline::tests(),
        units::tests(),
    ]
    .concat()
}

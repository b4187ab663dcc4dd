//! `migrate`, between two hosts with a real sshd. The stand-in's memory is a mark that it draws at each
//! boot.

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

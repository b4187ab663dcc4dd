//! Logs, exits, the monitor, `list` and `stats`. The stand-in's console greets each client, and
//! echoes what is typed.

mod addresses;
mod exits;
mod listing;
mod logs;
mod monitor;
pub mod stats;
mod vm;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        addresses::tests(),
        exits::tests(),
        listing::tests(),
        logs::tests(),
        monitor::tests(),
        stats::tests(),
    ]
    .concat()
}

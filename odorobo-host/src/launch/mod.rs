//! The launch path, from a command line to a VMM that can start.
//!
//! ```text
//! dispatch -> load the spec -> plan -> check the host -> fetch -> acquire -> hand over
//!             \------------ changes nothing ----------/
//! ```
//!
//! Every start goes this way. Only the crate `odorobo-ext` calls [`acquire`](fn@acquire): for its hook, for
//! its library, and for our two programs.

mod acquire;
mod checks;
mod command_line;
mod create;
mod disk_checks;
mod faults;
mod hot_disk;
mod planned;
mod prepared;
mod review;
mod snapshot;

pub use acquire::acquire;
pub use checks::Rehearsal;
pub use command_line::{Dispatch, Flags, Request, dispatch};
pub use hot_disk::HotDisk;
pub use planned::{PlannedLaunch, gather_facts, nic_slots, seed_history};
pub use prepared::PreparedVm;

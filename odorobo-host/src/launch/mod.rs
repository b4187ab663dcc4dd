//! The launch path, from a command line to a VMM that can start.
//!
//! ```text
//! dispatch -> load the spec -> plan -> check the host -> fetch -> acquire -> hand over
//!             \------------ changes nothing ----------/
//! ```
//!
//! The front end, `ch-odorobo run` and the hook all go this way.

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

pub use acquire::{prepare, prepare_planned};
pub use checks::Rehearsal;
pub use command_line::{Dispatch, Request, dispatch};
pub use hot_disk::HotDisk;
pub use planned::{PlannedLaunch, gather_facts, nic_slots};
pub use prepared::{Extras, Launch};

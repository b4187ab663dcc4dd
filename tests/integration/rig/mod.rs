//! The helpers that all tiers share: temporary hosts, commands, guests, namespaces and time limits.

#[macro_use]
mod macros;

mod capture;
mod command;
mod environment;
mod files;
pub mod guests;
mod host;
pub mod image_server;
mod limits;
pub mod namespaces;
mod needs;
pub mod obedient_guest;
mod outer;
mod pair;
mod parallel;
mod process;
mod process_tree;
mod random;
pub mod readers;
pub mod recorder;
mod runner;
pub mod sample_tree;
pub mod terminal;
mod test;
pub mod tiny_guest;
pub mod tripwire;
mod vms;
mod wait;
mod watchdog;
mod watched;

pub use command::Cmd;
pub use environment::{
    PROGRAM_NAMES, cases, fixtures, is_recording, programs, repository, samples,
};
pub use files::files_below;
pub use host::Host;
pub use needs::Need;
pub use pair::Pair;
pub use parallel::in_parallel;
pub use process::Process;
pub use random::Random;
pub use runner::run_test;
pub use test::Test;
pub use vms::order_at;
pub use wait::{eventually, wait_limit};
pub use watched::Watched;

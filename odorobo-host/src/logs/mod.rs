//! What is kept of a VM's last two runs: its console, its VMM's output, its events and its exit.
//!
//! The files are private, outlast the VMM, and go with `rm`. Each log has a limit of its own.

mod bounded;
mod reader;
mod run;
mod store;

pub use bounded::{Log, LogWriter};
pub use reader::LogReader;
pub use run::{RunLogs, UsersLogs, now};
pub use store::Logs;

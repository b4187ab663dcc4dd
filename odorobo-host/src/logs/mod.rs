//! What is kept of a VM's last two runs: its console, its VMM's output, its events and its exit.
//!
//! Only the VM's owner can read the files. They outlast the VMM, and `rm` removes them. Each log
//! has a size limit of its own.

mod bounded;
mod reader;
mod run;
mod store;

pub use bounded::{Log, LogWriter};
pub use reader::LogReader;
pub use run::{RunLogs, UsersLogs, now};
pub use store::Logs;

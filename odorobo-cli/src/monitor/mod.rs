//! The monitor: one small process beside a VMM, which keeps its logs and notes how it ends.
//!
//! The VMM never depends on the monitor. It writes to the monitor only through non-blocking pipes,
//! and holds their reading ends itself. So if the monitor is stopped or killed, only log lines are
//! lost. The monitor has one thread, and sleeps until something happens.

mod attach;
mod clients;
mod console_file;
mod console_port;
mod console_socket;
mod keeper;
mod lines;
mod orders;
mod sink;
mod vmm_reports;
mod watch;

pub use attach::{Style, attach};
pub use console_socket::hand_back_console;
pub use orders::Orders;
pub use watch::watch;

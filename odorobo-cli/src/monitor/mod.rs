//! The monitor: one small process beside a VMM, which keeps its logs and notes how it ends.
//!
//! The VMM never depends on it. All that the VMM writes to it is non-blocking, and the VMM itself
//! holds the reading ends, so a monitor that is stopped or killed costs only what it would have
//! logged. It has one thread, and sleeps until something happens.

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

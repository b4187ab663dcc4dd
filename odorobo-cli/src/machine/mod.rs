//! A VM that the registry knows: finding it, and reaching its VMM and its guest.

mod boot_signs;
mod console_flag;
mod console_port;
mod faults;
mod handle;
mod history;
mod live;
mod lookup;
mod power;
mod process;
mod process_use;
mod seeds;
mod unit;
mod waiting;

pub use console_port::ConsolePort;
pub use faults::{Fault, Remedy};
pub use handle::{Machine, Vmm};
pub use history::{MonitorTrouble, last_lines_of};
pub use lookup::{Named, manifest_of, resolve};
pub use process_use::ProcessUse;
pub use unit::{Unit, UnitFolder};
pub use waiting::Progress;

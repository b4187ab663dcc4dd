//! A VM that the registry knows: finding it, and reaching its VMM and its guest.

mod boot_signs;
mod console_flag;
mod console_port;
mod disks;
mod faults;
mod handle;
mod history;
mod hold;
mod live;
mod lookup;
mod power;
mod process;
mod process_use;
mod seeds;
mod unit;
mod waiting;

pub use console_port::ConsolePort;
pub use disks::VmDisk;
pub use faults::{Fault, Remedy};
pub use handle::{BootMark, Machine, Vmm};
pub use history::{MonitorTrouble, last_lines_of};
pub use hold::{HoldNote, Undo};
pub use lookup::{Named, manifest_of, resolve, resolve_even_if_removed};
pub use process_use::ProcessUse;
pub use unit::{Unit, UnitFolder};
pub use waiting::Progress;

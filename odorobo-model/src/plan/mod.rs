//! Works out everything that a launch will do, from a spec and the user's stock flags.
//!
//! A [`Plan`] has two parts: the configuration that the VMM gets, and the [`Resources`] that the
//! host must provide for it. Making one changes nothing.

mod build;
mod consoles;
mod defaults;
mod devices;
mod folder;
mod inputs;
mod mode;
mod requirements;
mod resources;
mod slots;
mod snapshot;
mod sockets;
mod stock_flags;
#[cfg(test)]
mod tests;
mod warnings;

pub use build::Plan;
pub use devices::{seed_disk, tap_for};
pub use folder::VmFolder;
pub use inputs::{Firmware, HostFacts, Incoming, StartOptions};
pub use mode::Mode;
pub use requirements::TAPS_IN_SYSFS;
pub use resources::{CidRequest, DiskImage, Passt, Resources, StockDisk, Tap};
pub use slots::{NicSlots, carry_slots};
pub use snapshot::Snapshot;
pub use sockets::{MAX_VSOCK_PATH, Sockets};

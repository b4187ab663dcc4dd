//! What a VM takes from the host: its folder and sockets, its seed, its disks, taps and helpers.
//!
//! Each is a [`Resource`]: it can be checked without changing anything, and then acquired. What
//! acquiring leaves on the host is a [`Leftover`], which both a failed start and `rm` remove.

pub mod disk;
pub mod disk_header;
mod folder;
mod leftover;
mod netlink;
pub mod passt;
pub mod presence;
mod reservation;
mod resource;
mod runtime;
mod seed_disk;
mod seed_slot;
mod tap;
mod tap_links;
mod tap_settings;
pub(crate) mod volume;

pub use leftover::{Leftover, remove_all_of};
pub use resource::{Holdings, Resource, VmContext};
pub use runtime::RuntimeFiles;
pub use seed_disk::SeedDisk;
pub use seed_slot::SeedSlot;

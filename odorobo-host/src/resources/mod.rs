//! What a VM takes from the host: its folder and sockets, its seed, its disks, taps and helpers.
//!
//! Each is a [`Resource`]: it can be checked without changing anything, and then acquired. What
//! acquiring leaves on the host is a [`Leftover`], which both a failed start and `rm` remove.

pub mod addresses;
pub mod base_image;
pub(crate) mod blocks;
mod curl;
pub(crate) mod disk;
pub(crate) mod disk_creation;
pub mod disk_deletion;
pub mod disk_growth;
pub(crate) mod disk_hazards;
pub mod disk_header;
pub(crate) mod disk_history;
mod disk_unmet;
pub mod fetched_base;
mod folder;
pub mod image_store;
mod leftover;
mod netlink;
pub mod passt;
pub mod presence;
pub mod qemu_img;
mod reservation;
mod resource;
mod runtime;
mod seed_disk;
mod seed_slot;
pub mod tap;
mod tap_links;
mod tap_settings;

pub use disk::{is_to_be_created, may_be_in_use};
pub use disk_history::describe_new;
pub use disk_unmet::unmet_fields;
pub use leftover::{Leftover, remove_all_of};
pub use resource::{Holdings, Resource, VmContext};
pub use runtime::RuntimeFiles;
pub use seed_disk::SeedDisk;
pub use seed_slot::{Booted, SeedSlot, Staged};

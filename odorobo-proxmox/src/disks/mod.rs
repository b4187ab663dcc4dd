//! Translates the guest's drives into the manifest's `storage`, and finds its cloud-init drive.

mod boot_order;
mod disk;
mod drives;

pub use disk::Disk;
pub use drives::translate;

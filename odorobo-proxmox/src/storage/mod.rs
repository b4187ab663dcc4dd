//! The node's storages, and where on them a volume such as `local-lvm:vm-100-disk-0` lies.
//!
//! No location is guessed. A volume that cannot be found gives a cause and a fix.

mod backend;
mod storages;
#[cfg(test)]
mod tests;
mod volume;

pub use storages::Storages;
pub use volume::Volume;

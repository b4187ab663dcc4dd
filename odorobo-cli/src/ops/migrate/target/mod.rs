//! The target's side of a migration, which `ssh` runs on the other host.

mod checks;
mod decision;
mod disks;
mod files;
mod live;
mod serve;

pub use decision::ArrivingVm;
pub use serve::serve;

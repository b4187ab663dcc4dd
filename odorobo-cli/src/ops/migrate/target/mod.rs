//! The end of a migration that `ssh` runs on the other host.

mod checks;
mod decision;
mod disks;
mod files;
mod live;
mod serve;

pub use decision::Newcomer;
pub use serve::serve;

//! Makes the live changes to a running VM and its guest.
//!
//! Each change is checked, begun and then finished. Beginning and finishing can both be repeated,
//! and what the VM itself would not show is noted in the record first. So whatever step a command
//! is killed at, the next one sees what is left and does it.

mod compute;
mod disks;
mod keys;
mod nics;
mod steps;
mod unplug;
mod vm;

pub use steps::{make, rehearse};
pub use vm::LiveVm;

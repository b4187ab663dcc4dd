//! Makes the live changes to a running VM and its guest.
//!
//! Each change is checked, begun and then finished. Beginning one notes it in the record before it
//! asks for anything, and both that and finishing can be repeated. So whatever step a command is
//! killed at, the next one sees what is left and does it.

mod compute;
mod disks;
mod keys;
mod nics;
mod steps;
mod unplug;
mod vm;

pub use steps::{make, rehearse};
pub use vm::LiveVm;

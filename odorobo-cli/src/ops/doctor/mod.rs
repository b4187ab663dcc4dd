//! Checks the host, or follows a VM's user-data from its manifest to its guest.

mod check;
mod history;
mod host;
mod manifest;
mod release;
mod vm;

pub use check::{Check, Verdict};
pub use host::check_host;
pub use vm::check_vm;

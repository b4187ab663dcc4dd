//! `snapshot`: keeps and restores a VM's disks.

mod args;
mod text;

pub use args::Command;

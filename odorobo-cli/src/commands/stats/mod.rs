//! `stats`: shows what VMs use of the host.

mod args;
mod prometheus;
mod table;

pub use args::Args;

//! `list`: shows every VM in the registry.

mod args;
mod narrow;
mod wide;

pub use args::Args;

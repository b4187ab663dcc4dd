//! `apply`: stages a changed seed, reboots the guest if asked to, and says what is still pending.

mod args;
mod effects;
mod render;

pub use args::Args;

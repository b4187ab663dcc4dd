//! `sync`: makes the host match a folder of manifests.

mod args;
mod json;
mod text;

pub use args::Args;

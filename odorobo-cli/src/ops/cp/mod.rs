//! Copies files and folders between the host and a guest.
//!
//! One walk serves both directions. It joins two `Tree`s: the host's, and one for either agent.

mod endpoints;
mod local;
mod qemu_ga;
mod responder;
mod run;
mod tree;
mod walk;

pub use endpoints::Endpoints;
pub use run::{Job, copy};
pub use walk::Copied;

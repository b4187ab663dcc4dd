//! From a spec and the user's stock flags to all that a launch will do.

mod build;
mod facts;
mod folder;
mod resources;

pub use build::{Mode, Plan};
pub use facts::{HostFacts, Request};
pub use folder::VmFolder;
pub use resources::{Passt, Sockets, Tap};

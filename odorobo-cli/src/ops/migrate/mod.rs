//! Moves a VM to another host, over ssh. `source` is the command that the user runs, and `target`
//! is the program that it runs on the other host.
//!
//! The target never runs a VM until it is told to, and the source tells it to only after it has
//! durably given the VM up. So no failure leaves two copies running. Each host records how far it
//! has come in a *fence*, which keeps the VM from starting there. A random *ticket* identifies the
//! migration. `docs/architecture.md` has the steps.

mod link;
mod messages;
mod reclaim;
mod source;
mod target;

pub use link::{Frame, read_frames};
pub use messages::{Order, Reply};
pub use reclaim::reclaim;
pub use source::{Downtime, Migrated, Options, migrate};
pub use target::serve;

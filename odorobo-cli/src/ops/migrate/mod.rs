//! Moves a VM to another host, over ssh. `source` is the command, and `target` is what it runs there.
//!
//! The target never runs a VM until it is told to, and the source tells it to only after it has durably
//! given the VM up. So no failure leaves two copies running. `docs/architecture.md` has the steps.

mod link;
mod messages;
mod reclaim;
mod source;
mod target;

pub use reclaim::reclaim;
pub use source::{Downtime, Migrated, Options, migrate};
pub use target::serve;

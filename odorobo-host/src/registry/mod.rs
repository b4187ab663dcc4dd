//! The host's registry: which VM has which CID, and which VMs are running.
//!
//! ```text
//! registry/format                 a link to the format's number
//! registry/cids/<cid>             a link to the VM's id; creating it claims the CID
//! registry/vms/<id>/              locked with flock while the VM's entry changes
//!                  record.json
//!                  cid-<cid>      made before a claim and removed after it, so that a VM's
//!                                 claims can be found without a search
//!                  unsynced       exists while a change is not yet durable
//!                  lease          locked by the running VMM
//! ```
//!
//! VMs share nothing but the claims, so no change waits for another VM's or reads the whole
//! registry.

mod agent_file;
mod allocate;
mod entry;
mod format;
mod record;
mod store;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Lease};
pub use format::Stored;
pub use record::{Applied, Launched, Record};
pub use store::Registry;

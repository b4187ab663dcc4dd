//! The host's registry: which VM has which CID, and which VMs are running.
//!
//! ```text
//! registry/format                 a link to the format's number
//! registry/cids/<cid>             a link to the VM's id; creating it claims the CID
//! registry/paths/<key>/<id>       a hint that the VM uses a file, an address or a name
//! registry/created/<id>.json      the disks that were created for the VM
//! registry/fences/<id>.json       why the VM must not start here for now
//! registry/sync.lock              locked by a `sync`
//! registry/vms/<id>/              locked with flock while the VM's entry changes
//!                  record.json
//!                  cid-<cid>      made before a claim and removed after it, so that a VM's
//!                                 claims can be found without a search
//!                  path-<key>     the same for a hint
//!                  unsynced       exists while a change is not yet durable
//!                  rolling        exists until a roll has found the guest healthy
//!                  lease          locked by the running VMM
//! ```
//!
//! VMs share only the claims and the hints. A change to one VM therefore never waits for another
//! VM, and never reads the whole registry.

mod agent_file;
mod allocate;
mod created;
mod entry;
mod fence;
mod flushes;
mod format;
mod hazard;
mod heritage;
mod index;
mod known_disk;
mod record;
mod replacement;
mod sources;
mod store;
mod syncing;
#[cfg(test)]
mod tests;
mod ticket;

pub use created::CreatedDisk;
pub use entry::{Entry, Lease};
pub use fence::{Arrival, Departure, DiskLock, Fence, Fenced};
pub use flushes::Flush;
pub use format::Stored;
pub use hazard::{Hazard, Leniency};
pub use heritage::Heritage;
pub use index::Role;
pub(crate) use known_disk::REPLACED_INODE;
pub use known_disk::{BaseContent, DiskUse, KnownBase, KnownDisk, Location};
pub use record::{Applied, Findings, Launched, Record, SettledSize};
pub use replacement::Replacement;
pub(crate) use sources::Source;
pub use sources::Sources;
pub use store::Registry;
pub use syncing::SyncLock;
pub use ticket::{Ticket, TicketState};

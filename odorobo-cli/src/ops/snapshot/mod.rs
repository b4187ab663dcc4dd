//! Takes, lists, restores and removes snapshots and backups.

mod create;
mod destinations;
mod instant;
mod layout;
mod listing;
mod plan;
mod restore;
mod resume;
mod storage_command;

pub use create::{Created, create};
pub use listing::{Summary, list, remove};
pub use plan::CreateOptions;
pub use restore::{RestoreOptions, Restored, restore};
pub use storage_command::StorageCommand;

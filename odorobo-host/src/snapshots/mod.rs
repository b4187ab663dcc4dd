//! Where snapshots and backups are kept, and in what form. `docs/snapshots.md` describes that.

mod catalogue;
mod folder;
mod store;

pub use catalogue::{Catalogue, Consistency, KeptBase, KeptDisk, KeptFile};
pub use folder::{Folder, MEMORY_FOLDER};
pub use store::Store;

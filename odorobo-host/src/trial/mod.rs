//! All that `try` does on the host before its VMM starts: it plans a throwaway copy of a VM, and
//! gives that a folder of overlays. The real VM's files are only ever opened for reading.

mod folder;
mod planned;
mod real_disks;

pub use folder::TrialFolder;
pub use planned::{Lifetime, PlannedTrial};

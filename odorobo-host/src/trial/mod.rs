//! All that `try` does on the host before its VMM starts. It plans a throwaway copy of a VM, and
//! gives the copy a folder of overlays on the real disks. The real VM's files are only ever opened
//! for reading.

mod folder;
mod planned;
mod real_disks;

pub use folder::TrialFolder;
pub use planned::{Lifetime, PlannedTrial};

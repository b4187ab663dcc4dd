//! What planning is told: the facts of the host, and the user's command line.

use std::path::PathBuf;

use super::folder::VmFolder;
use crate::config::Flags;
use crate::diagnostic::Error;
use crate::values::{Arch, Cid};

pub struct HostFacts {
    pub arch: Arch,
    /// Whether a user is there to see the guest's console.
    pub terminal: bool,
    pub folder: VmFolder,
    pub seed_images: PathBuf,
    /// The path of each disk in `storage`.
    pub disks: Vec<PathBuf>,
    /// For a VM that names neither kernel nor firmware. With `no_firmware`, it is where to put one.
    pub firmware: PathBuf,
    pub no_firmware: Option<Error>,
}

pub struct Request {
    pub manifest: PathBuf,
    /// `--odorobo-incoming`, and its CID if it has one.
    pub incoming: Option<Option<Cid>>,
    pub flags: Flags,
}

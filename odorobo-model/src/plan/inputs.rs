//! The inputs of planning other than the spec: the user's command line, and facts about the host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::folder::VmFolder;
use super::slots::NicSlots;
use crate::config::VmConfig;
use crate::diagnostic::Error;
use crate::values::{Arch, Cid};

/// What a command line says about a start, beside naming the manifest.
#[derive(Clone, Debug, Default)]
pub struct StartOptions {
    /// The VMM's own flags.
    pub stock_flags: VmConfig,
    /// Set by `--odorobo-incoming`.
    pub incoming: Option<Incoming>,
}

/// A start that waits for a VM to migrate here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incoming {
    /// The CID that the VM has on its source, if the user gave it.
    pub cid: Option<Cid>,
}

/// All that planning needs to know about the host. It is gathered first, so that planning is pure.
#[derive(Clone, Debug)]
pub struct HostFacts {
    /// The host's architecture, which is also the guest's.
    pub arch: Arch,
    /// Whether a user is at a terminal to see the guest's console.
    pub terminal: bool,
    /// The VM's runtime folder.
    pub folder: VmFolder,
    /// The folder in which the VM's staged seeds are kept.
    pub seed_images: PathBuf,
    /// The path of each disk in `storage`.
    pub disks: Vec<PathBuf>,
    /// The downloaded base image that an existing disk was created on, by the disk's id. A disk is
    /// listed only if the manifest now names another image.
    pub earlier_bases: BTreeMap<String, PathBuf>,
    /// The host's firmware. It is looked for only if the manifest names no kernel and no firmware.
    pub firmware: Option<Firmware>,
    /// The slots that the VM's NICs have had on this host.
    pub nic_slots: NicSlots,
}

/// The outcome of looking for firmware on the host.
#[derive(Clone, Debug)]
pub enum Firmware {
    /// It is at this path.
    Found(PathBuf),
    /// There is none. A plan can still be shown, but a start that needs firmware fails.
    Missing {
        /// Where it should be put.
        expected: PathBuf,
        /// What to tell the user.
        error: Error,
    },
}

impl Firmware {
    /// Where the firmware is, or should be.
    pub fn path(&self) -> &Path {
        match self {
            Self::Found(path) | Self::Missing { expected: path, .. } => path,
        }
    }
}

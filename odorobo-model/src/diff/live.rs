//! The changes that `apply --live` has made to a running VM, and that its VMM does not report.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::manifest::Network;

/// The live changes since a VM's start. Each is recorded before it is made, so that if the command
/// is killed, the next one can finish the change.
///
/// It is stored as it is, so the names of its fields must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveChanges {
    /// How each NIC is set up on the host, by its key. This is `None` until that differs from the
    /// start.
    pub nics: Option<BTreeMap<String, Network>>,
    /// The keys of the NICs whose tap was being moved to another bridge or VLAN. The move may not
    /// have finished.
    pub moving_taps: BTreeSet<String>,
    /// The devices that the guest has been asked to eject, by their ids in the VMM.
    pub unplugged: BTreeMap<String, DeviceKind>,
    /// Whether vCPUs have been added or removed. The VMM's configuration then says what was asked
    /// for, and its threads say what the guest has.
    pub has_resized_vcpus: bool,
    /// The vCPUs that the guest has not been seen to bring online.
    pub offline_vcpus: Option<OfflineVcpus>,
}

impl LiveChanges {
    /// Whether the VM is as it was started.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A kind of device that can be unplugged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A disk.
    Disk,
    /// A NIC.
    Nic,
}

/// vCPUs that have been added to a guest, which starts them offline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfflineVcpus {
    /// The index of the first of them.
    pub first: u32,
    /// Identifies the boot of the guest during which they were added. A later boot brings all vCPUs
    /// online.
    pub boot: Option<u32>,
}

/// A disk that is smaller than its edited `size`, or whose guest does not know that it has grown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// Its id in `storage`.
    pub id: String,
    /// The bytes that the guest has, if that is known.
    pub from: Option<u64>,
    /// The bytes that it is to have.
    pub to: u64,
    /// What holds it.
    pub medium: Medium,
}

/// The kind of storage behind a disk, which decides how the disk can grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// A file without a backing file.
    File,
    /// A qcow2 file with a backing file.
    Overlay,
    /// A block device or a raw file that someone else has already grown. Only the guest must be
    /// told.
    GrownByOwner,
}

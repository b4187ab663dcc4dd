//! What `apply --live` has done to a running VM, as far as its VMM cannot tell.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::manifest::Network;

/// The live changes since a VM's start. Each is noted before it is made, so that a command which is
/// killed leaves enough for the next to finish it.
///
/// It is stored as it is, so the names of its fields must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveChanges {
    /// How each NIC is set up on the host, by its key, once that is not as at the start.
    pub nics: Option<BTreeMap<String, Network>>,
    /// The keys of the NICs whose tap may be between two bridges or VLANs.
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
    /// The mark of the guest's boot at the time. A later boot brings all vCPUs online.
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

/// What holds a disk, as far as growing it depends on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// A file that lies on no other.
    File,
    /// A qcow2 file with a backing file.
    Overlay,
    /// A block device or a raw file that has its size already, so only the guest must be told.
    GrownByOwner,
}

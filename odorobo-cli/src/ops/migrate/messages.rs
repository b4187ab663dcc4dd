//! What the two hosts say to each other. Any change here needs a new number in the greeting.

use std::path::PathBuf;

use odorobo_host::image::identity::Mark;
use odorobo_host::registry::{Heritage, Ticket};
use odorobo_model::release::Release;
use odorobo_model::values::{Digest, VmId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ops::remark::Remarks;

/// From the source to the target.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Check that this VM can come, and change nothing. The reply is `Checked`.
    Check(Box<Offer>),
    /// Get ready for the VM that was checked. The reply is `Ready`, and `Whole` follows the data.
    Begin,
    /// The data frames from here to `EndOfFile` are the next file's blocks, each after its offset.
    File {
        size: u64,
    },
    EndOfFile {
        digest: Digest,
    },
    /// The source has given the VM up. It may be repeated.
    Commit {
        id: VmId,
        ticket: Ticket,
        resumes: bool,
    },
    /// The source keeps the VM. It may be repeated.
    Abort {
        id: VmId,
        ticket: Ticket,
    },
}

/// From the target to the source.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Checked {
        files: Vec<Found>,
        warnings: Remarks,
    },
    Ready,
    /// The target has the whole guest, paused, or verified copies of all files.
    Whole,
    /// A step up to here has failed.
    Refused(Remarks),
    /// The reply to `Commit` or `Abort`.
    Decided(Decision),
}

#[derive(Serialize, Deserialize)]
pub enum Decision {
    /// The VM is the target's.
    Accepted {
        is_running: bool,
        warnings: Remarks,
    },
    /// The VM does not run on the target, and will not start there.
    HandedBack(Remarks),
    Discarded,
    /// The target could not carry the order out, and it may be repeated.
    Failed(Remarks),
}

/// The VM, as the source has it.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub id: VmId,
    pub name: String,
    pub ticket: Ticket,
    /// The source's own host name.
    pub host: String,
    pub architecture: String,
    /// Where the user says that the target has the manifest.
    pub named_manifest: Option<PathBuf>,
    /// Where the source has it.
    pub manifest_path: Option<PathBuf>,
    pub portable_manifest: Value,
    pub seed: Option<Digest>,
    pub heritage: Heritage,
    pub memory_bytes: u64,
    pub has_huge_pages: bool,
    /// The stock flags that the target is to start the VM with.
    pub flags: Vec<String>,
    pub starts_at_boot: bool,
    pub stays_stopped: bool,
    /// Each base comes before the disks that lie on it.
    pub files: Vec<OfferedFile>,
    /// It is absent for an offline migration.
    pub live: Option<LiveOffer>,
}

/// What a running VMM brings with it, whatever the target's manifest says.
#[derive(Serialize, Deserialize)]
pub struct LiveOffer {
    pub release: Option<Release>,
    pub runtime_folder: PathBuf,
    /// The kernel, initramfs and firmware, which the VMM opens again when the guest reboots.
    pub boot_files: Vec<PathBuf>,
    pub is_frozen: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OfferedFile {
    /// The id in `storage` of the disk that it is, or is the base of. A stock flag's disk has none.
    pub disk_id: Option<String>,
    pub role: FileRole,
    pub path: PathBuf,
    pub is_device: bool,
    /// About how many bytes of data it has.
    pub bytes: u64,
    pub mark: Mark,
    /// Whether `rm --disks` would delete it on the source.
    pub is_created: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileRole {
    WritableDisk,
    ReadOnlyDisk,
    Base,
}

/// What the target has in the place of an offered file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    /// The very same file, or one that it has answered for already or fetches by itself.
    Same,
    /// Another file, with this digest. That will do if nothing writes it and its content is the same.
    Copy(Digest),
    /// Nothing, so the file is to be sent.
    Nothing,
}
